invalid_option:
  missing:
    message: '{option} is needed.'
    fix: Fill it in.
  unknown:
    message: There is no option {option}.
    fix: Check its spelling against --help.
  above:
    message: '{option} is {value}.'
    fix: It must be more than {limit}.
  at_least:
    message: '{option} is {value}.'
    fix: It must be at least {limit}.
  below:
    message: '{option} is {value}.'
    fix: It must be less than {limit}.
  at_most:
    message: '{option} is {value}.'
    fix: It must be at most {limit}.
  choice:
    message: '{option} can''t be {value}.'
    fix: Choose {limit}.
  whole:
    message: '{option} is {value}.'
    fix: It must be a whole number.
  number:
    message: '{option} is {value}.'
    fix: It must be a number, such as 0.5 or 1e-4.
  name:
    message: '{option} can''t be "{value}".'
    fix: Use up to {limit} letters, digits, dots, dashes and underscores, starting with a letter or digit.
  other:
    message: '{option} can''t be {value}.'
    fix: See its help for what it takes.
  device:
    message: This machine has no device "{value}".
    fix: 'Choose one of: {known}.'
  accumulation:
    message: A batch of {batch} rows can't be split into {parts} equal parts.
    fix: Choose an accumulation that divides the batch size.
  targets:
    message: This model has no linear layer named "{value}".
    fix: 'Its layers are: {known}.'
  url:
    message: That URL can't be checked.
    fix: Give a plain one such as http://127.0.0.1:8000/v1, with no password or query in it.
  config:
    message: '{path} can''t be read as options ({cause}).'
    fix: 'Write one "name: value" on each line.'
  amount:
    message: '{option} can''t be "{value}".'
    fix: Give a count such as 1000, or a weight such as 0.5x.
  encoding:
    message: '{option} can''t be "{value}".'
    fix: Give a name such as utf-8, gbk, big5 or cp1252.
  mix:
    message: A source that is mixed in needs a choice. {cause}
    fix: Add ::PART after its name, or name its columns "question" and "answer".
  engine:
    message: 'The engine refused its flags: {cause}'
    fix: Check the engine flags against its --help.
  builtin_flags:
    message: Engine flags were given, and the built-in engine takes none.
    fix: Choose vLLM, or leave them out.
  reserved:
    message: 'The engine flag {flag} can''t be given: the gateway holds the port, the names and the keys.'
    fix: Use --port, --name and "tuneproof keys". For a hub token, set HF_TOKEN.
  quoting:
    message: The engine flags can't be read ({cause}).
    fix: Close every quote.
  quant:
    message: A GGUF quantisation was given for the format {format}.
    fix: Leave it out, or choose gguf.
  calibration:
    message: The rows that {model} was trained on are not in this workspace.
    fix: Give some typical rows as the calibration data (--data).
  key:
    message: There is no key named "{name}".
    fix: Choose one from the list.
  address:
    message: '{option} must be a host and a port, such as 10.0.0.1:29500, and is "{value}".'
  together:
    message: '{one} can''t be used with {other}.'
    fix: Leave one of them out.
  continued:
    message: '{adapter} is an adapter, and goes on in its own form, so {option} can''t be set.'
    fix: Leave it out, or merge the adapter and train on the result.
  quantised:
    message: '{model} is quantised already, so {option} can''t be used on it.'
    fix: Train a LoRA on it, or choose the unquantised model.
  nodes:
    message: Several machines need --nodes, a --rendezvous address, and each a --node-rank below --nodes.
  processes:
    message: '{count} processes need as many GPUs, and there are {devices}.'
  sharding:
    message: FSDP needs at least two processes.
    fix: Choose several devices, or set --processes.
  sweep:
    message: '"{value}" is not a sweep of at most {most} runs.'
    fix: 'Write NAME=VALUE,VALUE with one of: {known}.'
  held_out:
    message: '{model} has no held-out rows in this workspace.'
    fix: Give a data file to evaluate it on.
  repo:
    message: '"{value}" is not a repository''s name.'
    fix: Write it as owner/name.
name_taken:
  any:
    message: The name {name} is taken.
    fix: Choose another, such as {free}.
  key:
    message: There is a key named {name} already.
    fix: Choose another name, or revoke that key.
  twice:
    message: Two models of this deployment would be named {name}.
    fix: List each adapter once, or give another API name.
unknown_job:
  any:
    message: There is no job {job}.
    fix: '"tuneproof jobs" lists them.'
  or_model:
    message: There is no model or job named {name}.
    fix: '"tuneproof models" and "tuneproof jobs" list them.'
not_resumable:
  any:
    message: '{job} can''t be resumed: it is {status}.'
    fix: Only a stopped, interrupted or failed job can.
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
  not_adapter:
    message: '{model} is not an adapter''s folder.'
    fix: Choose a training result, or a folder with adapter_config.json.
  is_adapter:
    message: '{model} is an adapter, and a whole model is needed here.'
    fix: Merge it first, then choose the merged model.
  entry:
    message: The entry "{entry}" names {file}, which is not in the folder of its dataset_info.json.
    fix: Give that whole folder, as a path or a zip, or give the data file itself.
  hub_data:
    message: There is no file {data}, and the hub has no dataset of that name that you can read.
    fix: Check the spelling. For a private dataset, set HF_TOKEN.
  gated_data:
    message: The dataset {data} is gated.
    fix: Accept its terms on its hub page, then set HF_TOKEN.
  unreachable_data:
    message: There is no file {data}, and the hub did not serve a dataset of that name.
    fix: Check the spelling and the network, set HF_ENDPOINT to a mirror, or download its files.
  exported:
    message: '{model} is an exported or quantised model, which can only be run.'
    fix: Choose the model that it was made from.
damaged_file:
  json:
    message: '{path} is damaged ({cause}).'
    fix: Restore the file, or make the model again.
    button: Merge again
  weights:
    message: '{path} is cut short or damaged ({cause}).'
    fix: Copy or download it again.
    button: Merge again
  gguf:
    message: 'llama.cpp can''t load this file: {cause}'
    fix: Export or download it again.
  download:
    message: '{file} arrived damaged: its checksum is not the one that the hub lists.'
    fix: Resume to download it again.
too_large:
  data:
    message: '{file} has {size:,} MB, and the limit is {limit:,} MB.'
    fix: Split it, and give the folder of its parts.
  unpacked:
    message: '{file} unpacks to more than {limit:,} MB, which is the limit for a file of its size.'
    fix: Unpack it yourself, or save it as CSV or JSONL.
  row:
    message: The row at line {line} of {file} has more than {limit:,} characters.
    fix: Split it, or look for a missing line break, quote or bracket.
  files:
    message: '{file} holds more than {limit:,} files.'
    fix: Give the data file itself.
unreadable_data:
  system:
    message: '{file} can''t be opened: {cause}.'
    fix: Check its permissions.
  format:
    message: '{file} is a {format} file.'
    fix: Save it as Excel, CSV, JSON or plain text.
  binary:
    message: '{file} is not text, Excel, Parquet, gzip or zip.'
    fix: Save it as Excel, CSV, JSON or plain text.
  encoding:
    message: Line {line} of {file} has bytes that are not {encoding}, as the rest is.
    fix: Mend that line, or save the file as UTF-8.
  json:
    message: '{file} is not valid JSON at line {line} ({cause}).'
    fix: Mend that line.
  cut:
    message: '{file} ends after the row at line {line}, without its closing bracket.'
    fix: It may have been cut short; export it again.
  columns:
    message: '{file} has only one column.'
    fix: Give it a column of questions and a column of answers, or head it "text" to learn the text itself.
  repeated:
    message: Line {line} of {file} names two columns "{column}".
    fix: Rename one.
  damaged:
    message: '{file} is cut short, damaged or locked ({cause}).'
    fix: Copy or save it again, without a password.
  workbook:
    message: '{file} can''t be read as a workbook ({cause}).'
    fix: Save it again as .xlsx or CSV, without a password.
no_rows:
  empty:
    message: '{file} has no rows.'
    fix: Add questions and answers to it.
  all_bad:
    message: 'None of the {total:,} rows of {file} can be used. The first: {first}'
    fix: Mend the file, or name the right columns.
  no_files:
    message: '{file} holds no data file.'
    fix: Put a table, JSON or text file in it.
  one_sided:
    message: KTO needs good and bad answers, and {file} has only one kind.
    fix: Add a "label" column of true and false, or a "rejected" column.
  no_reply:
    message: There is nothing to save yet.
    fix: Get a reply first, and write the better one.
ambiguous_columns:
  ask:
    message: 'It is not clear which columns of {file} hold the question and the answer. It has: {columns}.'
    fix: Choose them (--prompt-column and --answer-column).
  absent:
    message: '{file} has no column "{column}".'
    fix: 'It has: {columns}.'
  text:
    message: 'It is not clear which column of {file} holds the text. It has: {columns}.'
    fix: Choose it as the question column (--prompt-column).
bad_row:
  total:
    message: 'Left out of {file}: {count:,}. Rows that remain: {left:,}.'
  many:
    message: '{count:,} of the {total:,} rows of {file} can''t be used. The first: {first}'
    fix: Mend the file, or go on without them (--skip-bad-rows).
    button: Train without them
  no_question:
    message: Line {line} of {file} has no question (column "{column}" is empty).
  no_answer:
    message: Line {line} of {file} has no answer (column "{column}" is empty).
  cells:
    message: Line {line} of {file} has {found} cells for {expected} columns; a cell with a separator in it needs quotes.
  quote:
    message: Line {line} of {file} opens a quote that is never closed.
  json:
    message: Line {line} of {file} is not valid JSON ({cause}).
  not_object:
    message: Line {line} of {file} is not a JSON object.
  not_message:
    message: Line {line} of {file} has a message that is not an object.
  nested:
    message: Line {line} of {file} has a malformed "{column}".
  role:
    message: Line {line} of {file} has the unknown role "{role}".
  no_turn:
    message: Line {line} of {file} has no answer from the assistant.
  no_user:
    message: Line {line} of {file} has no message from the user.
  empty_message:
    message: Message {number} at line {line} of {file} is empty.
  media:
    message: Line {line} of {file} has sound or video, which can't be trained.
  surrogate:
    message: Line {line} of {file} has half of a Unicode character.
  template:
    message: The model's chat template refuses line {line} of {file} ({cause}).
  tools:
    message: Line {line} of {file} calls a tool, which this model's chat template can't write.
  untrained:
    message: Line {line} of {file} marks all its answers as not to be learned.
  too_long:
    message: The question at line {line} of {file} fills the limit of {limit:,} tokens, which leaves no answer.
  system:
    message: The model's chat template leaves out the system prompt of line {line} of {file}.
  encoding:
    message: Line {line} of {file} has bytes that are not in the encoding of the rest.
  no_text:
    message: Line {line} of {file} has no text (column "{column}" is empty).
  weight:
    message: Line {line} of {file} gives a message the weight {weight}; a weight is 0 or 1.
  image_marks:
    message: Line {line} of {file} has {marks} <image> marks for {count} images.
  image_outside:
    message: Line {line} of {file} names the image {path}, which is outside the data's folder.
  image_missing:
    message: Line {line} of {file} names the image {path}, which is not in the data's folder or archive.
  no_vision:
    message: Line {line} of {file} has an image, and this model takes none.
    fix: Choose a vision model. Some need "./run.sh install vision".
  image_place:
    message: Line {line} of {file} has an image in an answer or a system prompt. Only questions can have images.
  image_unreadable:
    message: 'An image on line {line} of {file} can''t be read: {cause}.'
  image_large:
    message: An image on line {line} of {file} has over {megabytes} MB or {pixels} million pixels.
  image_cut:
    message: Line {line} of {file} takes {tokens:,} tokens with its images, and the limit is {limit:,}.
  no_pair:
    message: Line {line} of {file} is no preference. DPO needs a "rejected" answer beside the better one, and KTO a question
      with an answer.
  same_pair:
    message: The two answers on line {line} of {file} are the same.
  unscored:
    message: 'Rows that end in a tool call or a bad answer were not scored: {count:,}.'
row_too_long:
  cut:
    message: 'Rows longer than {limit:,} tokens, whose answers lose their ends: {count:,}.'
    fix: The longest has {longest:,}. Raise the length limit if the model's context allows.
  unasked:
    message: 'Rows whose question does not fit the model''s context, which count as wrong: {count:,}.'
  images:
    message: 'Rows left out because the limit of {limit:,} tokens would cut an image: {count:,}.'
    fix: Raise the limit to {longest:,}, or tick "Whole images".
  all_images:
    message: The limit of {limit:,} tokens would cut every row's images.
    fix: Raise it to {longest:,}, or tick "Whole images".
    button: Train with a higher limit
no_trainable_tokens:
  cut:
    message: The limit of {limit:,} tokens cuts off every answer, so nothing would be learned.
    fix: Raise it to {longest:,}, if the model's context allows.
    button: Train with a higher limit
  rows:
    message: 'No row can be trained with this model. The first: {first}'
    fix: Mend the rows, or choose another model.
no_template:
  any:
    message: '{model} has no chat template, so it gets a plain "User: / Assistant:" one.'
    fix: The template is saved with the result. An instruction-tuned model needs less data.
model_unavailable:
  nowhere:
    message: '"{model}" is not a model in the workspace, a folder or a hub id.'
    fix: Check the spelling. A hub id looks like owner/name.
  base:
    message: The adapter {adapter} names "{model}" as its base, which is not on this machine.
    fix: Merge it with the base model given by hand (--base).
  gated:
    message: '{model} is gated.'
    fix: Accept its licence on its hub page, then enter your token in Settings, or set HF_TOKEN.
  unknown:
    message: The hub has no model {model}, or it is private.
    fix: Check the spelling. For a private model, set HF_TOKEN.
  network:
    message: '{model} could not be downloaded: the hub is out of reach, or does not serve it.'
    fix: Check the id and the network, choose a mirror or ModelScope in Settings, or give a folder. A download goes on
      where it stopped.
  weights:
    message: '{file} of {model} could not be downloaded.'
    fix: Check the network and resume. Models without safetensors weights are not loaded.
  offline:
    message: '{model} is not on this machine, and downloads are turned off.'
    fix: Turn them on in Settings, unset HF_HUB_OFFLINE, or give a folder.
  modelscope:
    message: ModelScope has no public model {model}.
    fix: Its owner may have another name there. Check the id on modelscope.cn.
model_unsupported:
  any:
    message: '{model} is a "{type}" model, not a causal language model.'
    fix: Choose a model that generates text.
  template:
    message: This model's chat template leaves the answer out.
    fix: Tick "Plain template", or choose another model.
remote_code:
  any:
    message: This model needs to run Python code from its own folder.
    fix: Allow that only if you trust its author.
    button: Allow its code and run
merge_unsupported:
  quantised:
    message: '{base} is stored quantised, so its original weights are not here.'
    fix: Give the unquantised model as the base.
  kind:
    message: A {kind} adapter changes no weights, so it can't be merged.
    fix: Use it unmerged, through PEFT.
  combine:
    message: '{adapter} is more than a plain LoRA, so it can''t be weighted or combined.'
    fix: Merge it alone.
precision_raised:
  any:
    message: 'Saved in {dtype}: rounding to the base''s {base} would have kept only {kept:.0%} of the update.'
    fix: Load it in {dtype}, as its config says.
waiting:
  after:
    message: Waiting for {job} to finish and pass.
  wait:
    message: Waiting for a device, behind {job}.
  evict:
    message: Unloading {job} to make room.
  blocked:
    message: The deployment {job} holds the memory that this job needs.
    fix: Pause it, run this job, and bring it back ("tuneproof make-room").
  successor:
    message: Paused for {job}, which would replace it. It comes back if that one fails.
cancelled:
  after:
    message: Not run, because {job} did not finish and pass.
    fix: Resuming that job brings this one back.
  gave_way:
    message: Unloaded to make room for {job}.
    fix: It loads again with your next message.
  replaced:
    message: '{job} passed its check and took over this name.'
  stopped:
    message: '{job} was stopped.'
    fix: Send the message again to load the model anew.
killed:
  worker:
    message: The job's process was killed by {signal}.
    fix: Resume it; training goes on from its last checkpoint.
  model:
    message: The model's process was killed by {signal}.
    fix: Resume the job.
  supervisor:
    message: The job was cut off, by a restart of the machine or a kill of its supervisor.
    fix: Resume it; training goes on from its last checkpoint.
out_of_memory:
  device:
    message: The device ran out of memory.
    fix: Close other programs that use it, or choose a smaller model. In training, raise the accumulation or lower the
      length limit.
  batch:
    message: The longest pass ({rows} × {tokens:,} tokens) does not fit in memory. It was tried first, so nothing is lost.
    fix: Pass one row at a time, with checkpointing. If that fails too, lower the length limit.
    button: Train with less memory
  kernel:
    message: The machine ran out of memory, and the kernel killed the job's process (SIGKILL).
    fix: Close other programs and resume, or choose a smaller model or a higher accumulation.
  context:
    message: The memory that is left for the cache holds {fits} tokens, which is less than the context asked for.
    fix: Shorten the context, or leave it to Tuneproof.
    button: Deploy with a shorter context
  engine:
    message: The model and its cache do not fit in the device's memory.
    fix: Shorten the context, use more cards, or export it with fewer bits.
  taken:
    message: Another program holds memory that vLLM was going to take.
    fix: Stop it, and resume. nvidia-smi lists what runs on a card.
  estimate:
    message: This training needs about {needed:.1f} GB on a device that has {total:.1f} GB. It will be tried all the same.
    fix: Choose a smaller model, a lower length limit, or more cards.
  retry:
    message: Memory ran out, so training goes on with {tokens:,} tokens per pass. The batch is the same.
  recomputing:
    message: Memory ran out, so training goes on with activation checkpointing. The batch is the same.
disk_full:
  any:
    message: The disk is full.
    fix: Free some space, then resume.
  ahead:
    message: The job needs {needed:.1f} GB, and {path} has {free:.1f} GB free.
    fix: Free some space, then resume.
  low:
    message: Only {free:.1f} GB is free at {path}. A 7B model and its merged copy take about 30 GB.
    fix: Delete models on the Runs tab, or set TUNEPROOF_HOME to a larger disk.
cuda_mismatch:
  unusable:
    message: This machine has a {device} device, but torch {torch} can't use it.
    fix: Update the driver, or delete .venv and run ./run.sh again. Or choose the device cpu.
    button: Use the built-in engine
  error:
    message: This build of torch does not fit the GPU or its driver ({cause}).
    fix: Update the driver, or delete .venv and run ./run.sh again.
    button: Use the built-in engine
  nccl:
    message: NCCL, which connects the GPUs, failed or does not fit this torch ({cause}).
    fix: Remove any other NCCL from LD_LIBRARY_PATH, or try NCCL_P2P_DISABLE=1.
    button: Use the built-in engine
  driver:
    message: There is an NVIDIA card, and its driver does not answer.
    fix: Run nvidia-smi to see why. After a driver update, reboot. In Docker, add --gpus all.
  no_gpu:
    message: No GPU was found, so only models below about 1B are practical.
    fix: If there is one, install its driver. In Docker, add --gpus all.
port_in_use:
  gateway:
    message: Another program listens on port {port}.
    fix: Stop it, or deploy on port {free}.
    button: Deploy on port {free}
  bind:
    message: 'Port {port} can''t be opened: {cause}.'
    fix: Stop the program that holds it, or choose another port.
  impostor:
    message: Another server answers at {url}, in place of this one.
    fix: Stop it, or deploy on another port.
unexpected_error:
  any:
    message: 'The job met an error that Tuneproof does not know: {cause}'
    fix: The traceback shows where. Resume to try again, and report it if it recurs.
  exit:
    message: The job's process ended with status {status} and gave no reason.
    fix: The end of its log may show one. Resume to try again.
not_finite:
  loss:
    message: The loss stopped being a number at step {step}, so training stopped.
    fix: Lower the learning rate, or train in bfloat16 or float32.
  output:
    message: 'The model''s output in {precision} is not a number: its weights are damaged, or overflow this precision.'
    fix: Make the model again, in float32 if it recurs.
  merged:
    message: '{tensor} has values that {dtype} can''t hold.'
    fix: Merge in float32. If that fails too, the adapter is damaged.
  unsafe:
    message: '{model} overflows float16.'
    fix: Train it in bfloat16 or float32.
    button: Train in a safe precision
adapter_mismatch:
  empty:
    message: The adapter's tensors are empty, as when a sharded run saves them without gathering.
    fix: Save or train it again.
  half:
    message: The adapter has only one of the two matrices for {layer}.
    fix: Save or train it again.
  shapes:
    message: The adapter's layers do not fit those of {base}.
    fix: Give the base model that it was trained on.
  names:
    message: 'The adapter''s {total:,} tensors do not line up with the layers of {base}: {count:,} names have no partner,
      such as {example}.'
    fix: Give the base model that it was trained on.
wrong_base:
  shapes:
    message: The adapter does not fit {used}; it was trained on {trained}.
    fix: Merge it with the base that it was trained on.
    button: Merge with that base
  behaviour:
    message: It does not answer like the trained model. It is built on {used}, and the adapter was trained on {trained}.
    fix: Use the base that it was trained on.
    button: Merge with that base
  tensors:
    message: '{count:,} tensors differ, also ones that the adapter does not touch: it was not built on {trained}.'
    fix: Merge with the base that the adapter was trained on.
    button: Merge with that base
  changed:
    message: The weights of {used} have changed since the adapter was trained on them.
    fix: Restore that revision and give it as the base, or train again.
  shared:
    message: The adapter {adapter} was trained on {trained}, and this deployment's base is {used}.
    fix: Deploy it on its own.
weights_mismatch:
  missing:
    message: '{model} lacks tensors, or has them in the wrong shape, so they would load as random numbers ({count:,},
      such as {example}).'
    fix: Make or download the model again.
    button: Merge again
  stale:
    message: '{folder} holds {file} beside other weights, and engines differ on which wins.'
    fix: Remove the files that are left over.
    button: Merge again
  unmerged:
    message: '{count:,} of the {total:,} tensors that the adapter changes were left as the base''s, such as {example}.'
    fix: Merge the adapter again.
    button: Merge again
  values:
    message: Tensors differ from base plus update ({count:,}, such as {example}). How they came to is unknown.
    fix: Merge the adapter again.
    button: Merge again
  dropped:
    message: Tensors of the base are gone ({count:,}, such as {example}). transformers does without them, and other engines
      may not.
    fix: Merge it here, which keeps every tensor.
  tied:
    message: The adapter trained the output head and the embedding apart, and the config ties them again.
    fix: Set tie_word_embeddings to false.
    button: Merge again
config_mismatch:
  no_type:
    message: The config.json in {folder} names no model type.
    fix: Restore it from the base model.
    button: Merge again
  value:
    message: It does not answer like the trained model, and its config has {name} = {got} where training had {wanted}.
    fix: Restore the base's config.json.
    button: Merge again
  sampling:
    message: Its default sampling is {got}, and the trained model's was {wanted}.
    fix: Restore generation_config.json, or send the settings with each request.
  gguf_rope:
    message: '{file} has the rope base {got:,.0f}, and training had {wanted:,.0f}: its converter lost it.'
    fix: Export it here.
prompt_mismatch:
  tokens:
    message: 'The prompt differs from training''s at token {position}: {got} in place of {wanted}.'
    fix: Restore the chat template and tokenizer that it was trained with.
    button: Merge again
  date:
    message: This model's template writes today's date, and the prompt now has {got} in place of {wanted}.
    fix: A changed date rarely matters.
  length:
    message: The server counts {got} tokens in a prompt that had {wanted} in training.
    fix: Give it the chat template that the model was trained with, and check for an added BOS or system prompt.
  double_bos:
    message: This model's template begins with two BOS tokens.
    fix: Training and serving both keep them. Some engines drop one, so check the deployment.
  thinking:
    message: This model's template has a thinking switch, and is trained in its default position.
    fix: Leave enable_thinking unset when you call it.
  dated:
    message: This model's template writes today's date, so later prompts will differ from training's by that.
    fix: A changed date rarely matters.
  default_system:
    message: Rows without a system prompt ({count:,}) get the template's own, while the others keep theirs.
    fix: Set a system prompt to give those rows yours.
  reasoning:
    message: 'Rows with reasoning, which this model''s template leaves out: {count:,}. The first is line {line} of {file}.'
    fix: Only their answers are learned. Choose a reasoning model, or put the reasoning in the answer.
  shared:
    message: The adapter {adapter} has another chat template than the others, and a server has only one.
    fix: Deploy it on its own.
  gguf_template:
    message: '{file} has no chat template, so llama.cpp would use a default one.'
    fix: Export it here.
  ollama:
    message: In Ollama, the Modelfile's template builds another prompt. {cause}
    fix: Serve the file with llama.cpp, where it passed.
never_stops:
  no_token:
    message: This model's tokenizer has no token that could end a reply.
    fix: Set eos_token in its tokenizer_config.json.
    button: Merge again
  stop_set:
    message: Its template ends a reply with token {token}, which is not among its stop tokens.
    fix: Add {token} to eos_token_id in generation_config.json.
    button: Merge again
  served:
    message: No reply ended within {tokens} tokens, though the trained model's did.
    fix: Restore its stop tokens and chat template.
    button: Merge again
  trained:
    message: The trained model did not end a reply within {tokens} tokens, though the data has far shorter answers.
    fix: Train longer, or start from an instruction-tuned model.
  cut:
    message: The limit of {limit:,} tokens cuts the end off every answer, so the model would never learn to stop.
    fix: Raise it to {longest:,}, if the model's context allows.
    button: Train with a higher limit
  untrained:
    message: The template ends a reply with {token}, which this model has never been trained on and LoRA can't reach.
      It would not learn to stop.
    fix: Choose the model's Instruct version, or a plain template.
    button: Train with a plain template
not_checked:
  stopping:
    message: No reply ended within {tokens} tokens, so it is not shown that the model stops by itself.
    fix: Try it in Chat.
  no_reference:
    message: There is no reference, so prompt, tuning kept and drift could not be checked.
    fix: Check it against its adapter. Models trained or merged here carry a reference.
  files:
    message: A server's files can't be read through its URL.
    fix: To check them too, check the model's folder.
  usage:
    message: The server reports no token counts, so its prompt could not be checked.
    fix: Turn on its usage reporting.
  logprobs:
    message: The server gives no log-probabilities, so tuning kept and drift could not be measured.
    fix: Turn them on, or check the model's folder.
  unlisted:
    message: Too few of the trained model's tokens are among the server's likeliest to say how much was kept.
    fix: Check the model's folder.
  ollama:
    message: Ollama is not installed here, so the Modelfile was not tried.
    fix: After "ollama create", check its URL on the Deploy tab.
  ollama_failed:
    message: The Modelfile could not be tried. {cause}
    fix: Update Ollama.
  other_machine:
    message: This machine has done its part. The result is saved and checked on rank 0.
  base:
    message: The base could not be asked, so the model is scored alone. {cause}
barely_trained:
  any:
    message: The adapter barely changes the model ({signal:.2g} nats).
    fix: Train longer, or with a higher learning rate.
tuning_lost:
  nothing_learned:
    message: 'The adapter changes nothing: with it, the model is the base.'
    fix: Train again, for more steps or with a higher learning rate.
    button: Merge again
  like_base:
    message: 'The model kept {kept:.0%} of the tuning: it answers more like the base.'
    fix: Merge again in float32, or deploy the adapter unmerged.
    button: Merge again
  base_weights:
    message: 'The tuning is gone: its weights are the base model''s in all {count:,} tensors that the adapter changes.'
    fix: Merge the adapter again.
    button: Merge again
  weakened:
    message: The model kept {kept:.0%} of the tuning.
    fix: Merge in float32, or deploy the adapter unmerged.
  rounding:
    message: 'The model kept {kept:.0%} of the tuning: the update is so small that rounding to {precision} swallowed it.'
    fix: Merge in float32, or deploy the adapter unmerged.
    button: Merge in float32
  replies:
    message: 'The server answers like the base: {count} of {total} replies begin as the base''s do, not as the trained
      model''s.'
    fix: Check that it loads the adapter, and that you ask for the adapter's name.
  not_applied:
    message: 'The server lists the adapter {adapter}, but answers like the base: {kept:.0%} of the tuning is there.'
    fix: Merge the adapter and deploy the result, or use the built-in engine.
  other_weights:
    message: The adapter was trained on 4-bit or 8-bit weights, and merged into others. That kept {kept:.0%} of the tuning,
      and moved the model by {drift:.2f}.
    fix: Merge into the weights that it was trained against, which is the default.
    button: Merge into those weights
tuning_changed:
  scale:
    message: 'The model is neither the trained one nor the base: it shows {kept:.0%} of the tuning. The cause is unknown.'
    fix: Make it again from the adapter.
    button: Merge again
  drift:
    message: The model is {drift:.2g} nats from the trained one, and {precision} explains only {allowed:.2g}. The cause
      is unknown.
    fix: Make it again from the adapter.
    button: Merge again
  replies:
    message: '{count} of {total} replies are not the trained model''s. The cause is unknown.'
    fix: Check which model the server loaded, and its chat template.
  lora_scale:
    message: The update was merged at {scale:.2g} times its size, in {count:,} tensors.
    fix: Merge the adapter again. A tool that ignores rsLoRA or alpha does this.
    button: Merge again
  ollama:
    message: It fails in Ollama. {cause}
    fix: Update Ollama, or serve the file with llama.cpp, where it passed.
  quantised:
    message: In {precision}, the model kept {kept:.0%} of the tuning, and is {drift:.2g} nats from the trained one.
    fix: Export it with more bits.
    button: Export with more bits
  copies:
    message: Data that is copied from {source} to {target} arrives changed, so a model spread over them would answer with
      noise.
    fix: Turn off IOMMU or ACS in the BIOS, or use one card.
api_error:
  status:
    message: 'The server answered {status}: {cause}'
    fix: Its log has more.
  unreachable:
    message: The server at {url} does not answer ({cause}).
    fix: Check that it is running.
  shape:
    message: The server's answer to {path} is not in OpenAI's form ({cause}).
    fix: Check that the URL ends in /v1.
  no_models:
    message: The server at {url} lists no model.
    fix: Deploy one, or name the model to ask for.
  finish_reason:
    message: A reply ended with the finish_reason {reason}, which OpenAI clients reject.
    fix: Update the server, or deploy with the built-in engine.
  empty:
    message: Every reply was empty.
    fix: Check the training data and the chat template.
  stream:
    message: The streamed reply ("{streamed}") differs from the plain one, at temperature 0.
    fix: Check the server's streaming.
  unmarked:
    message: The judge gave no mark to {count:,} of {total:,} replies. Their rows are left out of its score.
tokenizer_mismatch:
  spare:
    message: The tokenizer has tokens for which the model has no embedding ({count:,}); a prompt with one can't be answered.
    fix: Use the tokenizer that it was trained with.
    button: Merge again
  gguf_pre:
    message: '{file} names no pre-tokenizer, so llama.cpp would split text by a default rule.'
    fix: Export it here.
  spelling:
    message: The engine tokenises the probes as training did, but not a test text of digits, runs of spaces and other
      scripts.
    fix: Replies to such text may differ a little.
withheld:
  any:
    message: This deployment takes no traffic. Any earlier one of its name is unaffected.
    fix: If you accept the fault, you can override the verdict.
    button: Serve it anyway
overridden:
  any:
    message: It is serving only because its failed verdict was overridden.
no_report:
  any:
    message: '{job} has not been checked.'
    fix: Choose a job that has a verdict.
  unwritable:
    message: '{path} can''t be written: {cause}.'
    fix: Choose another place.
ambiguous_part:
  ask:
    message: 'It is not clear which part of {file} to read. It has: {parts}.'
    fix: Choose one (--data-part).
special_token:
  any:
    message: 'Rows that spell out one of the model''s control tokens: {count:,}. The first is line {line} of {file}, with
      {token}.'
    fix: The model reads it as that token, not as text. Remove it unless you mean that.
held_out_overlap:
  any:
    message: '{count:,} of the {total:,} held-out rows ask what a training row asks.'
    fix: The held-out loss flatters by that much. Remove them from one side.
engine_missing:
  vllm:
    message: vLLM is not installed.
    fix: On a machine with an NVIDIA GPU, run "./run.sh install vllm". Or set TUNEPROOF_VLLM to a vllm in any environment.
  slower:
    message: vLLM is not installed, so the built-in engine serves this model, and more slowly.
    fix: Run "./run.sh install vllm", then deploy again.
  llama_cpp:
    message: llama.cpp's {program} is not installed.
    fix: Run "conda install -c conda-forge llama.cpp" or "brew install llama.cpp", or set TUNEPROOF_LLAMA_CPP to its folder.
  onnx:
    message: '{program} is not installed.'
    fix: Run "./run.sh install onnx".
  quantise:
    message: '{program} is not installed.'
    fix: Run "./run.sh install quantise".
  gptq:
    message: GPTQ and AWQ models need {program}, which is not installed.
    fix: Run "./run.sh install gptq".
  package:
    message: '{program} is not installed.'
    fix: Run ".venv/bin/pip install {program}".
engine_changed:
  merged:
    message: '{cause} So it was merged first, and vLLM serves the merged model.'
  builtin:
    message: '{cause} So the built-in engine serves it.'
  converter:
    message: llama.cpp's converter failed ({cause}), so Tuneproof wrote the file itself.
engine_unsupported:
  adapter:
    message: vLLM can't apply the adapter {adapter}, which uses {feature}.
    fix: Use the built-in engine, or merge the adapter first.
    button: Use the built-in engine
  quantisation:
    message: vLLM needs a plug-in for {method} weights.
    fix: Use the built-in engine.
    button: Use the built-in engine
  no_template:
    message: vLLM can't chat with a model that has no chat template.
    fix: Use the built-in engine, which gives it a plain one.
    button: Use the built-in engine
  heads:
    message: This model's {heads} attention heads can't be shared among {parts} cards.
    fix: Choose a tensor-parallel size of {sizes}, or leave it to Tuneproof.
    button: Use the built-in engine
  model:
    message: This vLLM does not know the architecture {what}.
    fix: Update vLLM, or use the built-in engine.
    button: Use the built-in engine
  refused:
    message: 'vLLM refused this model: {cause}'
    fix: Use the built-in engine, or change the engine flags.
    button: Use the built-in engine
  old_llama_cpp:
    message: This llama.cpp does not know {what}.
    fix: Update llama.cpp.
  format:
    message: The engine {engine} can't run a model in the format {format}.
    fix: Leave the engine to Tuneproof.
    button: Use the engine that can
  not_gguf:
    message: llama.cpp runs GGUF files, and {model} is not one.
    fix: Export it as GGUF, then deploy the export.
    button: Export it as GGUF
  images:
    message: The model was trained with images, and this server takes none. Only its text was checked.
    fix: Use the built-in engine. Some models need "./run.sh install vision".
engine_failed:
  any:
    message: '{engine} stopped: {cause}'
    fix: The details have the end of its output.
    button: Use the built-in engine
  restarted:
    message: The server crashed at {time}, and was started and checked again ({number} of {most} times in an hour). {cause}
  often:
    message: The server crashed {count} times in an hour, and was not started again. {cause}
    fix: Find the cause in its log, then resume.
  suspect:
    message: The fault may be vLLM's, and not the model's.
    fix: The built-in engine would tell.
    button: Use the built-in engine
export_unsupported:
  family:
    message: Tuneproof writes GGUF for {known}, and this is a "{type}" model.
    fix: Set TUNEPROOF_LLAMA_CPP to a checkout of llama.cpp, whose own converter knows more.
  tokenizer:
    message: Tuneproof can't write this model's tokenizer ({kind}) as GGUF.
    fix: Set TUNEPROOF_LLAMA_CPP to a checkout of llama.cpp, whose own converter knows more.
  tensor:
    message: Tuneproof knows no place in GGUF for the tensor {name}.
    fix: Set TUNEPROOF_LLAMA_CPP to a checkout of llama.cpp, whose own converter knows more.
  setting:
    message: Tuneproof can't write {name} = {value} as GGUF.
    fix: Set TUNEPROOF_LLAMA_CPP to a checkout of llama.cpp, whose own converter knows more.
  converter:
    message: 'llama.cpp''s converter rejected this model: {cause}'
    fix: Update llama.cpp and its requirements, or choose another format.
  recurrent:
    message: A "{type}" model has {layer} layers, whose state is no key-value cache.
    fix: Choose another format.
  graph:
    message: 'This "{type}" model can''t be traced as a static graph: {cause}'
    fix: Choose another format.
  sizes:
    message: The graph of this "{type}" model is {difference:.2g} nats from the model at sizes that were not traced, so
      it was not kept.
    fix: Choose another format.
slow_path:
  layers:
    message: This model has {layer} layers, so rows can't share their beginnings. It trains on padded batches, which is
      slower and learns the same.
  attention:
    message: This model needs {kind} attention, so rows can't share their beginnings. It trains on padded batches, which
      is slower and learns the same.
  error:
    message: This model does not take rows that share their beginnings ({cause}). It trains on padded batches, which is
      slower and learns the same.
  differs:
    message: With shared beginnings, the first batch's loss was {difference:.2g} nats off. So it trains on padded batches,
      which is slower and exact.
  serving:
    message: The built-in engine answers one request at a time for this model ({cause}).
    fix: For more, deploy it on vLLM.
  images:
    message: Rows with images go through the model one at a time.
unused_preferences:
  any:
    message: 'Rows with a worse answer too, which this training ignores: {count:,}.'
    fix: To learn from both, set "Learn from" to DPO.
made_to_fit:
  nf4:
    message: 'The model would not fit in 16 bits, so it is loaded in 4 (QLoRA): about {needed:.1f} GB of {total:.1f} GB.'
  sharded:
    message: 'The model would not fit on one card, so it is split over {count}: about {needed:.1f} GB of {total:.1f} GB
      on each.'
kept_best:
  any:
    message: The result is from step {step:,}, where the held-out loss was lowest. Training ran {last:,} of {planned:,}
      steps.
rank_failed:
  any:
    message: Rank {rank} failed, and that ended the others. {cause}
    fix: Resume when it is fixed. With several machines, resume on each.
  launch:
    message: 'The processes could not meet, or lost each other: {cause}'
    fix: Check that every machine reaches the rendezvous address, and look at the others' jobs.
  differs:
    message: Rank {rank} has another "{option}" than rank 0.
    fix: Give every machine the same model, data and options.
publish_failed:
  public:
    message: '{repo} exists and is public, and this upload was meant to be private. Nothing was sent.'
    fix: Choose another name, or publish in public.
    button: Publish in public
  token:
    message: The hub did not let you write to {repo}.
    fix: Enter a token with write access in Settings, or set HF_TOKEN, and check the owner's name.
  network:
    message: The upload to {repo} failed ({cause}).
    fix: Check the network, and resume.
in_use:
  job:
    message: '{name} is in use by {job}.'
    fix: Stop that job first.
  models:
    message: 'These were made from {name}: {models}. An adapter can''t load without its base, and a merged model can''t
      be made again without its adapter.'
    fix: Add --force to delete it all the same.
not_allowed:
  path:
    message: This hosted page may not read {path}.
    fix: Upload the file, or ask the owner to add its folder to TUNEPROOF_ALLOWED_PATHS.
  host:
    message: This hosted page may not call "{host}".
    fix: Ask the owner to add it to TUNEPROOF_ALLOWED_URLS.
  code:
    message: '{option} could run any code on this machine, so a hosted page does not take it.'
    fix: Use the command line, or ask the owner to set TUNEPROOF_ALLOW_CODE=1.
  visitor:
    message: Visitors can chat only with models that are deployed.
