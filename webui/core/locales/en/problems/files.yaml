newer_format:
  any:
    message: '{path} was written by a newer Tuneproof (format {found}; this one knows {known}).'
    fix: Update Tuneproof. Nothing was changed.
workspace_unusable:
  any:
    message: 'The workspace {path} can''t be used: {cause}.'
    fix: Set TUNEPROOF_HOME to a folder that you can write to.
missing_file:
  data:
    message: There is no file {path}.
    fix: Check the path, or upload the file again.
  model:
    message: '{folder} has no {file}.'
    fix: Choose a whole model's folder, or make the model again.
    button: Merge again
  pickle:
    message: '{folder} has only pickled weights, which can run code when loaded.'
    fix: Convert them to {file}, or choose another model.
    button: Merge again
  pickled_adapter:
    message: '{adapter} has its weights only in adapter_model.bin. That is a pickle, which can run code when loaded.'
    fix: A merge can convert it (--read-pickle), with torch's weights-only loader. Use that only on a file that you trust.
    button: Convert and merge
  not_adapter:
    message: '{model} is not an adapter.'
    fix: Choose a training result, or a folder or hub id with adapter_config.json.
  is_adapter:
    message: '{model} is an adapter, and a whole model is needed here.'
    fix: Merge it first, then choose the merged model.
  entry:
    message: The entry "{entry}" names {file}, which is not in the folder of its dataset_info.json.
    fix: Give that whole folder, as a path or a zip, or give the data file itself.
  hub_data:
    message: There is no file {data}, and the hub has no dataset of that name that you can read.
    fix: Check the spelling. For a private dataset, enter your token in Settings, or set HF_TOKEN.
  gated_data:
    message: The dataset {data} is gated.
    fix: Accept its terms on its hub page, then enter your token in Settings, or set HF_TOKEN.
  unreachable_data:
    message: There is no file {data}, and the hub did not serve a dataset of that name.
    fix: Check the spelling and the network, choose a mirror in Settings, or download its files.
  token_data:
    message: 'The hub refused your token for the dataset {data}: it has expired, was revoked, or lacks the right to read it.'
    fix: Enter a new token in Settings, or forget it there. If HF_TOKEN is set, or "hf auth login" was used, renew that one.
  offline_data:
    message: There is no file {data}, the dataset of that name is not on this machine, and downloads are turned off.
    fix: Turn them on in Settings, unset HF_HUB_OFFLINE, or give a file.
  checkout:
    message: A Space is published from a clone of Tuneproof, and {folder} has no {file}.
    fix: Clone the repository, and run ./run.sh space there.
  exported:
    message: '{model} is an exported or quantised model, which can only be run.'
    fix: Choose the model that it was made from.
  reward:
    message: "There is no reward file at {path}."
damaged_file:
  json:
    message: '{path} is damaged ({cause}).'
    fix: Restore the file, or make the model again.
    button: Merge again
  weights:
    message: '{path} is cut short or damaged ({cause}).'
    fix: Copy or download it again.
    button: Merge again
  pickle:
    message: '{path} is damaged, or holds more than tensors. It was not converted.'
    fix: Save the adapter again, as safetensors.
  gguf:
    message: 'llama.cpp can''t load this file: {cause}'
    fix: Export or download it again.
  download:
    message: '{file} arrived damaged: its checksum is not the one that the hub lists.'
    fix: Resume to download it again.
model_unavailable:
  nowhere:
    message: '"{model}" is not a model in the workspace, a folder or a hub id.'
    fix: Check the spelling. A hub id looks like owner/name.
  base:
    message: The adapter {adapter} names "{model}" as its base, which is not on this machine.
    fix: Merge it with the base model given by hand (--base).
  no_base:
    message: The adapter {adapter} does not name its base.
    fix: Merge it with the base model given by hand (--base).
  gated:
    message: '{model} is gated.'
    fix: Accept its licence on its hub page, then enter your token in Settings, or set HF_TOKEN.
  unknown:
    message: The hub has no model {model}, or it is private.
    fix: Check the spelling. For a private model, enter your token in Settings, or set HF_TOKEN.
  network:
    message: '{model} could not be downloaded: the hub is out of reach, or does not serve it.'
    fix: Check the id and the network, choose a mirror or ModelScope in Settings, or give a folder. A download goes on
      where it stopped.
  weights:
    message: '{file} of {model} could not be downloaded.'
    fix: Check the network and resume. Models without safetensors weights are not loaded.
  token:
    message: 'The hub refused your token for {model}: it has expired, was revoked, or lacks the right to read it.'
    fix: Enter a new token in Settings, or forget it there. If HF_TOKEN is set, or "hf auth login" was used, renew that one.
  gguf:
    message: '{model} is a repository of GGUF files, which are not loaded by a hub id: {files}.'
    fix: To run one, download it with "hf download {model} FILE --local-dir ." and give its path. To train, choose the
      model that it was made from.
  no_config:
    message: '{model} has neither config.json nor adapter_config.json, so it is not a model or an adapter that transformers
      loads.'
    fix: If it holds GGUF files, download one and give its path. Otherwise choose the model that it was made from.
  offline:
    message: '{model} is not on this machine, and downloads are turned off.'
    fix: Turn them on in Settings, unset HF_HUB_OFFLINE, or give a folder.
  modelscope:
    message: ModelScope has no public model {model}.
    fix: Its owner may have another name there. Check the id on modelscope.cn.
publish_failed:
  private:
    message: '{repo} exists and is private, and this upload was meant to be public. Nothing was sent.'
    fix: Make it public in its settings on the hub, which shows its earlier uploads too. Or choose another name.
    button: Upload in private
  system:
    message: 'This model was trained with a system prompt, and a public upload would show it: "{system}". Nothing was sent.'
    fix: Publish it too (--system-prompt include), or leave it out (--system-prompt omit). Without it the model answers worse.
    button: Publish it too
  system_inside:
    message: 'The system prompt can''t be left out of a GGUF file or a reference: "{system}". Nothing was sent.'
    fix: Publish it too (--system-prompt include), or publish the merged model without its reference.
    button: Publish it too
  occupied:
    message: '{repo} has files that Tuneproof did not upload, and this would replace or delete them: {files}. Nothing was sent.'
    fix: Choose another name, or replace them (--replace).
    button: Replace them
  readme:
    message: The model is uploaded. The README of {repo} is left as it was, and the new model card is in {file}.
    fix: Update the README from it, or let the card replace it (--replace).
  public:
    message: '{repo} exists and is public, and this upload was meant to be private. Nothing was sent.'
    fix: Choose another name, or publish in public.
    button: Publish in public
  token:
    message: The hub did not let you write to {repo}.
    fix: Enter a token with write access in Settings, or set HF_TOKEN, and check the owner's name.
  other_app:
    message: The Space {repo} holds another app. Nothing was sent.
    fix: Choose another name, or delete its files first.
  refused:
    message: 'The hub refused {repo}: {cause}'
    fix: Check the account's plan and storage on the hub.
  network:
    message: The upload to {repo} failed ({cause}).
    fix: Check the network, and resume.
disk_full:
  any:
    message: The disk is full.
    fix: Free some space, then resume.
  ahead:
    message: The job needs {needed:.1f} GB, and {path} has {free:.1f} GB free.
    fix: Free some space, then resume.
  low:
    message: Only {free:.1f} GB is free at {path}. A 7B model and its merged copy take about 30 GB.
    fix: Free some on the Models tab, or set TUNEPROOF_HOME to a larger disk.
