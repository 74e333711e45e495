invalid_option:
  two_questions:
    message: The question is given both as a column and as a template.
    fix: Clear one of them (--prompt-column or --prompt-template).
  two_answers:
    message: The answer is given both as one column and as several.
    fix: Clear one of them (--answer-column or --answer-fields).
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
  slice:
    message: '{device} is a MIG slice, which can''t share a job with another device.'
    fix: Run one process on one slice, or name whole cards with --devices.
  accumulation:
    message: A batch of {batch} rows can't be split into {parts} equal parts.
    fix: Choose an accumulation that divides the batch size.
  targets:
    message: This model has no linear layer named "{value}".
    fix: 'Its layers are: {known}.'
  url:
    message: That URL can't be checked.
    fix: Give a plain one such as http://127.0.0.1:8000/v1, with no password or query in it.
  foreign_value:
    message: 'This {tool} file has "{key}: {value}", which Tuneproof does not train. It takes {known}.'
    fix: Change that line, or train with {tool} and check its result here.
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
    fix: After its name, add ::PART for a part, or [[QUESTION->ANSWER]] with the names of its columns.
    fix_on_page: Choose its part or its columns, beside its name (--mix).
  engine:
    message: 'The engine refused its flags: {cause}'
    fix: Check the engine flags against its --help.
  builtin_flags:
    message: Engine flags were given, and the built-in engine takes none.
    fix: Choose vLLM, or leave them out.
  reserved:
    message: 'The engine flag {flag} can''t be given: the gateway holds the port, the names and the keys.'
    fix: Use --port, --name and "tuneproof keys". For a hub token, set HF_TOKEN.
    fix_on_page: 'The port, the API name and the API keys have their own controls. A hub token goes under Settings.'
  quoting:
    message: The flags can't be read ({cause}).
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
    message: '"{value}" is not a sweep of at most {most} candidates.'
    fix: 'Write NAME=VALUE,VALUE with one of: {known}.'
  held_out:
    message: '{model} has no held-out rows in this workspace.'
    fix: Give a data file to evaluate it on.
  repo:
    message: '"{value}" is not a repository''s name.'
    fix: Write it as owner/name.
  few_to_score:
    message: 'To find the smallest file, {model} must be scored on at least {needed} rows of text, and there are {rows}.'
    fix: Give questions with answers that it was not trained on as the data, or choose a quantisation yourself.
  task:
    message: 'lm-evaluation-harness has no task called {task}. Similar names: {known}.'
    fix: Run "lm-eval ls tasks" for the whole list.
  task_at_url:
    message: This task compares log-probabilities of given texts, which a URL can't be asked for.
    fix: Choose a task that generates its answers, such as gsm8k, or evaluate the model's folder.
  labels:
    message: "Labelling takes from 2 to {most:,} labels, and {count:,} were given."
    fix: "Write them with commas between (--labels A,B)."
  schema:
    message: "The JSON schema can't be used: {cause}"
    fix: "Give the schema itself, as JSON, and not a file's name."
  served_teacher:
    message: "Distillation needs the teacher's weights, and {teacher} is a server."
    fix: "Name the model itself. Or let the server write the answers, and train on those."
    button: "Let it write the answers"
  reward:
    message: "\"{value}\" is no reward."
    fix: "Give one of {known}, or regex:PATTERN, length:TOKENS, judge, or a file that ends in .py."
  regex:
    message: "The regular expression {pattern} is invalid: {cause}."
  reward_needs_answers:
    message: "The reward {reward} compares each reply with its row's answer, and {file} has none."
    fix: "Choose the answer column (--answer-column), or another reward."
  python_row:
    message: 'Row {row} of {option} is not a dictionary of plain values: {cause}.'
    fix: Pass a path, a list of dictionaries or a DataFrame.
  predict_url:
    message: 'A URL can''t be run over a table here, because its task and its confidence are not known.'
    fix: 'Name a model or a deployment, or use the URL as a teacher.'
  table_format:
    message: 'The name {file} must end in the table''s format: {formats}.'
  output_folder:
    message: '{folder} is no folder that can be written to.'
  output_inside:
    message: 'The output would be inside {folder}, and so become a part of the data.'
    fix: 'Save it elsewhere.'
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
  renamed:
    message: Another model has taken the name {name}, so this one is called {free}.
  output:
    message: '{path} exists already, and is left as it is.'
    fix: 'Choose another name, or delete that file.'
unknown_job:
  any:
    message: There is no job {job}.
    fix: '"tuneproof jobs" lists them.'
    fix_on_page: 'The Jobs tab lists them.'
  or_model:
    message: There is no model or job named {name}.
    fix: '"tuneproof models" and "tuneproof jobs" list them.'
    fix_on_page: 'The Models tab and the Jobs tab list them.'
  several:
    message: 'Several jobs are called {name}: {jobs}.'
    fix: Give the id of the one that you mean.
not_resumable:
  any:
    message: '{job} can''t be resumed: it is {status}.'
    fix: Only a stopped, interrupted or failed job can.
no_report:
  any:
    message: '{job} has not been checked.'
    fix: Choose a job that has a verdict.
  unwritable:
    message: '{path} can''t be written: {cause}.'
    fix: Choose another place.
  rows:
    message: 'Only the HTML report can leave the rows out.'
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
  zero_gpu:
    message: 'Tuneproof can''t run on ZeroGPU, which stops any app that has no @spaces.GPU function and lends no GPU to a
      job''s process.'
    fix: Choose a CPU or a dedicated GPU in the Space's settings.
  visitor:
    message: Visitors can chat only with models that are deployed.
foreign_config:
  any:
    message: 'This file has the keys of {tool}. Taken: {taken}. Not taken: {left}.'
