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
    fix: 'Give a plain one such as http:'
    button: 127.0.0.1:8000/v1, with no password or query in it.
  config:
    message: '{path} can''t be read as options ({cause}).'
    fix: 'Write one "name: value" on each line.'
name_taken:
  any:
    message: The name {name} is taken.
    fix: Choose another, such as {free}.
unknown_job:
  any:
    message: There is no job {job}.
    fix: '"tuneproof jobs" lists them.'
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
damaged_file:
  json:
    message: '{path} is damaged ({cause}).'
    fix: Restore the file, or make the model again.
    button: Merge again
  weights:
    message: '{path} is cut short or damaged ({cause}).'
    fix: Copy or download it again.
    button: Merge again
too_large:
  data:
    message: '{file} has {size} MB, and the limit is {limit} MB.'
    fix: Train on a part of it.
unreadable_data:
  system:
    message: '{file} can''t be opened: {cause}.'
    fix: Check its permissions.
  format:
    message: '{file} is a {format} file.'
    fix: Save it as CSV, JSON or JSONL.
  binary:
    message: '{file} is not text.'
    fix: Save it as CSV, JSON or JSONL.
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
    fix: Give it a column of questions and a column of answers.
  repeated:
    message: Line {line} of {file} names two columns "{column}".
    fix: Rename one.
no_rows:
  empty:
    message: '{file} has no rows.'
    fix: Add questions and answers to it.
  all_bad:
    message: 'None of the {total:,} rows of {file} can be used. The first: {first}'
    fix: Mend the file, or name the right columns.
ambiguous_columns:
  ask:
    message: 'It is not clear which columns of {file} hold the question and the answer. It has: {columns}.'
    fix: Choose them (--prompt-column and --answer-column).
  absent:
    message: '{file} has no column "{column}".'
    fix: 'It has: {columns}.'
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
    message: Line {line} of {file} has images or sound, and only text can be trained.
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
row_too_long:
  cut:
    message: 'Rows longer than {limit:,} tokens, whose answers lose their ends: {count:,}.'
    fix: The longest has {longest:,}. Raise the length limit if the model's context allows.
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
    fix: Accept its licence on its hub page, then sign in with "hf auth login" or set HF_TOKEN.
  unknown:
    message: The hub has no model {model}, or it is private.
    fix: Check the spelling. For a private model, set HF_TOKEN.
  network:
    message: '{model} could not be downloaded: the hub is out of reach, or does not serve it.'
    fix: Check the id and the network, set HF_ENDPOINT to a mirror, or give a folder.
  weights:
    message: '{file} of {model} could not be downloaded.'
    fix: Check the network and resume. Models without safetensors weights are not loaded.
model_unsupported:
  any:
    message: '{model} is a "{type}" model, not a causal language model.'
    fix: Choose a model that generates text.
  template:
    message: This model's chat template leaves plain text out, as some vision models' do.
    fix: Choose a text model.
remote_code:
  any:
    message: This model needs to run Python code from its own folder.
    fix: Allow that only if you trust its author.
    button: Allow its code and run
merge_unsupported:
  quantised:
    message: '{base} is quantised, so an update can''t be added to its weights.'
    fix: Deploy the adapter unmerged, or give the unquantised base.
  kind:
    message: A {kind} adapter changes no weights, so it can't be merged.
    fix: Use it unmerged, through PEFT.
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
    fix: Resume it; training goes on from its last checkpoint. A SIGKILL that nobody sent means that memory ran out.
  model:
    message: The model's process was killed by {signal}.
    fix: Resume the job. A SIGKILL that nobody sent means that memory ran out.
  supervisor:
    message: The job was cut off, by a restart of the machine or a kill of its supervisor.
    fix: Resume it; training goes on from its last checkpoint.
out_of_memory:
  device:
    message: The device ran out of memory.
    fix: Close other programs that use it, or choose a smaller model. In training, raise the accumulation or lower the
      length limit.
disk_full:
  any:
    message: The disk is full.
    fix: Free some space, then resume.
  ahead:
    message: The merged model needs {needed:.1f} GB, and {path} has {free:.1f} GB free.
    fix: Free some space, then resume.
cuda_mismatch:
  unusable:
    message: This machine has a {device} device, but torch {torch} can't use it.
    fix: Update the driver, or delete .venv and run ./run.sh again. Or choose the device cpu.
  error:
    message: This build of torch does not fit the GPU or its driver ({cause}).
    fix: Update the driver, or delete .venv and run ./run.sh again.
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
config_mismatch:
  no_type:
    message: The config.json in {folder} names no model type.
    fix: Restore it from the base model.
    button: Merge again
  value:
    message: It does not answer like the trained model, and its config has {name} = {got} where training had {wanted}.
    fix: Restore the base's config.json.
    button: Merge again
prompt_mismatch:
  tokens:
    message: 'The prompt differs from training''s at token {position}: {got} in place of {wanted}.'
    fix: Restore the chat template and tokenizer that it was trained with.
    button: Merge again
  date:
    message: This model's template writes today's date, and the prompt now has {got} in place of {wanted}.
    fix: A changed date rarely matters.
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
not_checked:
  stopping:
    message: No reply ended within {tokens} tokens, so it is not shown that the model stops by itself.
    fix: Try it in Chat.
  no_reference:
    message: This model carries no reference, so prompt, tuning kept and drift could not be checked.
    fix: Models trained or merged here carry one.
  url:
    message: Only the smoke chat runs against a URL.
    fix: For all checks, verify the model's folder.
barely_trained:
  any:
    message: The adapter barely changes the model ({signal:.2g} nats), too little to tell whether the tuning was kept.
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
    message: 'The model kept {kept:.0%} of the tuning: its weights are the base model''s, without the adapter''s update.'
    fix: Merge the adapter again.
    button: Merge again
  weakened:
    message: The model kept {kept:.0%} of the tuning.
    fix: Merge in float32, or deploy the adapter unmerged.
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
