app:
  tagline: Fine-tune, merge and deploy, with every step checked
  other_language: 中文
  offline: Tuneproof is not answering. Jobs run on, and this page reconnects by itself.
  ephemeral: 'This host''s storage is not persistent: models and data are lost when it restarts. Download or publish what
    you need, or mount a volume at /data.'
  more_tabs: 'More tabs'
tab:
  train: Train
  merge: Merge
  chat: Chat
  deploy: Deploy
  jobs: Jobs
  settings: Settings
  predict: 'Predict'
  models: 'Models'
form:
  more: More settings
  auto: Automatic
  none: None
  train: Start training
  merge: Merge and check
  deploy: Deploy and check
  verify: Check it
  drop: Drop an Excel, CSV, JSON or text file, or click to choose
  run: Checkpoints, sweeps and reporting
  add_file: Add a file to the mix
  export: Export and check
  missing: 'Not installed: {names}.'
  all_cards: All {count} cards
  evaluate: Evaluate
  upload: Upload a file
  held_out: The rows held out in training
  combine: Combine adapters
  add_adapter: Add an adapter
  publish: Publish
  columns: Columns
  roles: System prompt, context, tools and other columns
  under_way: This is already under way, as {job}. Change a setting to start another.
  sheets: Sheets to read
  stay_general: Keep it a general assistant
  sent_to: The rows go to {host}.
  predict: 'Run it over the table'
  optimiser: 'Optimiser and adapter'
  memory: 'Memory, cards and machines'
  mixing: 'Mix in more data'
  reading: 'Rows, encoding and other columns'
  identity: 'Teach it a name'
  learning: 'System prompt and method'
  no_file: 'No file yet'
  named: '"{label}"'
  go_to: 'Go to "{label}"'
choice:
  quick: Quick
  standard: Standard
  thorough: Thorough
  timed: Time budget
  'yes': 'Yes'
  'no': 'No'
  'on': 'On'
  'off': 'Off'
  partial: Partial
  include: Include
  omit: Leave out
  cosine: Cosine
  linear: Linear
  constant: Constant
  builtin: Built-in (transformers)
  llama.cpp: llama.cpp
  vllm: vLLM
  gguf: GGUF, for llama.cpp and Ollama
  onnx: ONNX, a static graph
  fp8: FP8, for vLLM
  int4: 4-bit, for vLLM
  f16: 'F16: exact, and the largest'
  q8_0: 'Q8_0: half the size (the default)'
  q4_k_m: 'Q4_K_M: small'
  smallest: The smallest that scores as well
  all: All three, to compare
  sft: Answers (SFT)
  dpo: Better and worse pairs (DPO)
  kto: Good and bad answers (KTO)
  lora: LoRA
  dora: DoRA
  rslora: rsLoRA
  full: Full fine-tuning
  nf4: 4 bits (NF4)
  none: 'No'
  fsdp: Each layer split (FSDP)
  layers: Layers spread over cards
  exact_match: Exact match
  final_number: Final number
  valid_json: Valid JSON
  rouge_l: ROUGE-L
  chrf: chrF
  judge: Judge (model-labelled)
  perplexity: Perplexity
  huggingface: Hugging Face
  modelscope: ModelScope
  offline: Offline
  json_fields: JSON fields
  tool_calls: Tool calls
  macro_f1: Macro F1
  distill: A teacher's probabilities (distillation)
  label: Give each row a label
  answer: Answer each row
  questions: Write questions and answers
  grpo: A reward (GRPO)
  math: Mathematically equal
  xlsx: 'Excel (.xlsx)'
  csv: 'CSV'
  jsonl: 'JSON Lines'
  parquet: 'Parquet'
  en: 'English'
  zh: 'Chinese'
model:
  adapter: adapter
  merged: merged
  deployed: deployed
  base: base
catalog:
  cpu: trains on a CPU
  cpu_slow: CPU, slower
  gpu_6: 8 GB GPU
  gpu_10: 12 GB GPU
  gpu_16: 16 GB GPU
  gpu_24: 24 GB GPU
data:
  table: 'Rows: {rows:,}. Questions from "{prompt}", answers from "{answer}".'
  implicit_pairs: '{rows:,} pairs. What "{chosen}" and "{rejected}" begin with alike is the question, and the rest of each its answer.'
  built: 'Rows: {rows:,}. Question: {prompt} → Answer: {answer}'
  chats: 'Conversations: {rows:,}, from "{column}".'
  chatgpt: 'Conversations from ChatGPT''s export: {rows:,}, each along the branch that it shows last.'
  label_studio: 'Tasks from Label Studio: {rows:,}. Questions from "{prompt}", answers from the annotations of "{controls}".'
  role:
    system: System prompts from "{column}".
    context: The question's context from "{column}".
    choices: Choices from "{column}".
    reasoning: Reasoning from "{column}".
    history: Earlier turns from "{column}".
    tools: Tools from "{column}".
    images: Images from "{column}".
    chosen: Better answers from "{column}".
    rejected: Worse answers from "{column}".
    pair: Better and worse answers from "{column}".
    rating: Good or bad from "{column}".
  tagged_tools: Tools from <tools> in the system prompt.
  json_answers: 'Answers that are objects or lists, and are learned as JSON text: {count:,}.'
  title: 'Lines above the table, which are not used: {count:,} ({example}).'
  regional: 'Cells that Excel may show otherwise, in its own language: {count:,}. Line {line} is read as {example}.'
  unused: 'Not used: {fields}.'
  first_row: 'First row: {row}'
  encoding: Read as {name}.
  text: 'Passages of raw text: {rows:,}, from "{column}". There are no answers: every token is learned, with no chat template.'
  beginning: These counts are of its beginning; training reads it all.
  sheet: From the sheet "{name}".
  files: From {count:,} files.
  taken: 'Taken for training: {count:,}.'
  identity: 'Rows that teach its name: {count:,}, in English and Chinese.'
  prompts: 'Rows: {rows:,}. Questions from "{prompt}".'
  model_labelled: 'Rows that are model-labelled: {count:,}, the first by {example}.'
  repeated: 'That is more than it has, so each row is learned {times:g} times as often.'
status:
  queued: Queued
  running: Running
  serving: Serving
  succeeded: Finished
  failed: Failed
  stopped: Stopped
  interrupted: Interrupted
  overridden: Serving, check failed
  stalled: Not answering
  held_back: 'Held back'
phase:
  starting: Starting
  fetching: Fetching the model (MB)
  preparing: Preparing the data
  loading: Loading the model
  lining_up: Lining up the candidates
  racing: Racing the candidates
  training: Training
  baselines: Scoring the baselines
  recording: Recording the reference
  merging: Merging
  reloading: Loading the model in a fresh process
  checking: Checking it through the API
  serving: Serving
  stopping: Stopping
  preflight: Trying the longest batch
  compiling: Compiling GPU kernels, which takes a few minutes the first time
  comparing: Comparing the tensors
  reading: Reading the data
  installing: Installing llama.cpp
  converting: Converting
  quantising: Quantising
  ollama: Trying the Modelfile in Ollama
  evaluating: Asking the questions
  joining: Starting the processes
  unpacking: Unpacking the quantised base
  evaluating_base: Asking the base model
  scoring: Measuring perplexity and forgetting
  judging: Asking the judge
  uploading: Uploading
  stalled: The engine has stopped making progress. It will be restarted unless it recovers.
  trying: Trying the requests that programs send
  calibrating: Measuring which weights matter
  benchmarking: Running the public benchmarks
  doubting: Looking for doubtful rows
  replaying: Asking the base model general questions
  following_up: Asking the base model to answer after tool results
  teaching: Asking the teacher
  distilling: Storing the teacher's probabilities
  evaluating_teacher: Asking the teacher the questions
  scoring_start: Scoring the answers before training
  trying_reward: Trying the reward
  gate_new: Asking the new version the gate's questions
  gate_live: Asking the live version the gate's questions
  staging: Copying what the nodes need into the job's folder
  slurm_queue: Waiting in Slurm's queue
  predicting: 'Running the model over the rows'
  writing: 'Writing the table'
  calibrating_confidence: 'Calibrating its confidence on the held-out rows'
  saving_checkpoint: 'Saving a checkpoint'
time:
  seconds: '{seconds} s'
  minutes: '{minutes} min {seconds} s'
  hours: '{hours} h {minutes} min'
job:
  left: '{time} left'
  stop: Stop
  resume: Resume
  make_room: Pause it, run, bring it back
  log: Log
  traceback: Traceback and details
  settings: Command and settings
  saved: Saved in
  earlier: Other jobs
  to_merge: Merge it
  to_deploy: Deploy it
  to_chat: Chat with it
  recheck: Check again
  help: More about this
  save_report: Save the report
  to_export: Export it
  download: Download
  node: On machine {rank}
  to_eval: Evaluate it
  to_predict: 'Run it over a table'
  to_publish: 'Publish it'
  warnings: '{count} things to look at'
  resumes_at: 'Resume goes on from step {step:,}, its latest checkpoint.'
  resumes_anew: 'It has no checkpoint, so Resume trains from the beginning.'
  resumes_race: 'Resume goes on with the race, and repeats no finished round.'
chart:
  title: Loss
  train: Training
  held_out: Held-out
  step: step {step}
verdict:
  pass: Passed
  warn: Warning
  fail: Failed
  skipped: Not run
headline:
  warn: It answers, with a warning
  fail: Failed its check
  pass: 'Intact: this is the model that you trained'
check:
  files: Files
  prompt: Prompt
  smoke: Smoke chat
  kept: Tuning kept
  drift: Drift
about:
  files: Tensors, config, tokenizer, template and stop tokens are complete.
  prompt: The engine builds the same prompt tokens as training did.
  smoke: It answers, streaming and not, and stops by itself.
  kept: 100% is the trained model, and 0% is the base.
  drift: Its distance from the trained model, against what rounding explains.
report:
  prompt: Question
  base: Base model
  tuned: Trained model
  checked: This model
  drift: Drift {drift:.2g} nats; {precision} allows {allowed:.2g}.
  from_disk: The reference was recorded from the adapter on disk, not during training.
  tensors: '{count:,} tensors were compared with base plus update.'
  survived: 'its tuning survived:'
  update_scale: Its {count:,} dequantised tensors hold {scale:.0%} of the adapter's update.
  parting: The replies part here
  compared: 'Compared on {tokens:,} of {recorded:,} recorded tokens, in {rows:,} rows.'
  agreement: 'The likeliest token is the same at {value:.1%} of them ({low:.1%}–{high:.1%}).'
  divergence: 'KL divergence {value:.2g} ({low:.2g}–{high:.2g}), and {tail:.2g} at the 99th percentile.'
  requests: Requests that were tried
  rounded_away: 'Rounding took {share:.0%} of the update.'
  details: 'Details of the check'
  kept: 'tuning kept'
endpoint:
  url: Base URL
  model: Model
  engine: Engine
  system: A request without a system prompt gets the one that the model was trained with.
  logging: Its requests are logged, until it is deployed with "Stop logging" (--stop-logging).
  other_system: 'Requests in the last 10 minutes with another system prompt than the trained one: {count:,}. Its answers to those are unchecked. Send none to get the trained one.'
  copy: Copy
  copied: Copied
  context: '{tokens:,} tokens of context'
  command: 'The engine''s own command:'
  key: 'It needs an API key. Before you run an example, put yours in the variable: {command}'
  also: 'Or from wherever this page is reached'
empty:
  train:
    title: Teach a model with your own examples
    text: Drop a table of questions and answers, then press Start training. The loss curves and the replies before and
      after will appear here.
    question_1: Where is my parcel?
    answer_1: 'Team: delivery'
    question_2: I forgot my password.
    answer_2: 'Team: account'
  merge:
    title: Make one stand-alone model
    text: Merging folds an adapter into its base. The result is then started afresh and compared with the model that you
      trained.
  deploy:
    title: Put a model behind a URL
    text: Any OpenAI client can call it. It takes traffic only after it has passed its check.
  jobs:
    title: No jobs yet
    text: Jobs from this page and from the command line are listed here. They run on when you close the browser.
  export:
    title: Run it somewhere else
    text: Convert a model for llama.cpp, Ollama, ONNX Runtime or vLLM. The result is started there and checked, and you
      see its size, its speed and how much of the tuning it kept.
  eval:
    title: Is it better?
    text: Score a model beside its base, on the rows that training held out or on a file of your own.
  predict:
    title: Put a model to work on a table
    text: You get your table back, with the model's answer and its confidence beside each row.
  models:
    title: 'No models yet'
    text: 'Each model that you train, merge or export is listed here, with its score and all that you can do with it.'
  publish:
    title: 'Share a model'
    text: 'It goes to Hugging Face with a card of its recipe and its scores. Save your token under Settings first.'
  verify:
    title: 'Is it still the model that was trained?'
    text: 'Give a folder or a URL from any tool. With the adapter that it should match, you also learn whether the tuning survived.'
devices:
  memory: '{used:.1f} of {total:.0f} GB'
  busy: '{percent:.0f}% busy'
  free: No job holds it
  active: '{count} active'
  idle: No active jobs
chat:
  compare: Compare with
  compare_help: A second model, to answer the same messages.
  system: System prompt
  system_help: Starts as the one that the model was trained with, which it also gets if this is blank.
  sampling: Sampling
  default: The model's default
  message: Message
  placeholder: Type a message and press Enter
  empty: The model loads with your first message.
  send: Send
  retry: Retry
  clear: Clear
  cut: The reply was cut at the length limit.
  attach: Image
  attached: '{name} goes with your next message.'
  only_labels: 'This model answers with one of its {count:,} labels, whatever you ask. It loads with your first message.'
cli:
  runs_on: 'The job runs on. To end it: tuneproof stop {job}'
  listening: Tuneproof is at {url}
  local_password: 'Other accounts on this machine need a password, which is until this restarts: {password}'
  password: 'The password, until this restarts: {password} (set TUNEPROOF_PASSWORD to choose one)'
  space: 'The Space is being built: {url}'
  space_api: Its API will be at {url}
  space_secret: 'Its secret {name}, which can''t be shown again: {value}'
  returned: 'Queued again after the restart: {jobs}'
rejects:
  download: Download the rows that were left out (CSV)
  file: file
  line: line
  reason: reason
  row: row
  skip: Skip these rows
survey:
  beginning: 'In the first {count:,} rows:'
  no_duplicates: No row is repeated.
  duplicates: 'Repeated rows: {count:,}.'
  no_conflicts: No question has conflicting answers.
  conflicts: 'Questions with conflicting answers: {count:,}.'
  no_overlap: None of the {rows:,} held-out rows is also in training.
  overlap: 'Held-out rows that are in training too, but for case or punctuation: {count:,} of {rows:,}.'
  few_held_out: 'Held-out rows: {rows:,}, too few to tell how good the model is. A score of 50% on them could mean {low:.0%} to {high:.0%}. For {least} or more, add rows, raise the held-out share, or give held-out data.'
  none_held_out: No row is held out, so the training can't say how good the model is.
  lines: See lines {other_line} and {line} of {file}.
  files: See line {other_line} of {other_file} and line {line} of {file}.
  labels: '{count:,} labels, from {many:,} rows ("{most}") to {few:,} ("{least}").'
  even_labels: '{count:,} labels, with {many:,} rows each.'
ability:
  has: 'This base supports: {names}.'
  lacks: 'It does not support: {names}.'
  separator: ', '
  tools: tool calls
  images: images
  prefix_tree: faster training on a shared prompt
  fused: faster training with fused layers
  gguf: export to GGUF for Ollama
  vllm: serving on vLLM
preview:
  title: What the model will learn
  loading: Rendering the rows with the model's own template
  trained: learned
  context: only read
  special: control token
  cut: cut at {limit:,} tokens
  skipped: … {count:,} tokens not shown …
  row: '{why}: line {line} of {file}. {trained:,} of {tokens:,} tokens are learned.'
  sequences: This row is learned as several sequences, each as the model will see it.
  why:
    first: First row
    special: With a control token
    tools: With a tool call
    turns: Several turns
    longest: Longest row
  lengths: Row lengths, in tokens
  advice: 'Median {median:,}, longest {longest:,}. Suggested limit: {suggested:,}; it is now {limit:,}.'
  sample: Measured on a sample of {count:,} rows.
  more: 'Row lengths, and what this base supports'
figures:
  held_out_loss: "Held-out loss {loss:.4f} (lower is better)"
  model: Export
  format: Format
  size: Size
  speed: Tokens a second
  kept: Tuning kept
  verdict: Verdict
  checked: Checked as
  line: '{size:,.0f} MB, {speed:,.0f} tokens a second'
  exact_match: 'Exact match: {exact_match:.1%} of {rows:,} rows'
  margin: 'Held-out preference margin: {margin:+.3f} (0 before training).'
traffic:
  requests_figure: '{value:,} ({errors:,} failed)'
  tokens: Tokens a second
  tokens_figure: '{value:,.1f} at most'
  first_token: Time to first token, in streams
  first_token_figure: '{value:.2f} s on average'
  since: 10 min ago
  now: now
  unsure: 'Declined as unsure'
  unsure_figure: '{value:.0%} ({errors:,} requests)'
  week_ago: '7 days ago'
  requests: 'Requests to this URL, with its check''s'
keys:
  title: API keys
  name: Key name
  make: Make a key
  existing: Keys in use
  revoke: Revoke it
  open: There is no key, so any client on this machine may call the API.
  once: 'Copy it now: it can''t be shown again. Every request needs a key from now on.'
  for_snippets: 'The examples read it from a variable. Run this in their terminal first:'
  may_train: It may also upload files and train, through the API
  needed: 'Every request must have one of these keys: {names}'
pack:
  gguf: Run ./serve.sh (it needs llama-server), or "docker compose up". Then ask for the model {name} at http://127.0.0.1:{port}/v1.
    For Ollama, run "ollama create NAME --file model/Modelfile".
  safetensors: Run ./serve.sh (it needs vLLM and an NVIDIA GPU), or "docker compose up". Then ask for the model {name}
    at http://127.0.0.1:{port}/v1. The folder model/ also loads in transformers. To serve an adapter on a CPU, merge it first.
  transformers: Run "pip install 'transformers[serving]'", and then ./serve.sh. It needs no GPU. Then ask for the model
    named "model" at http://127.0.0.1:{port}/v1.
  transformers_adapter: Run "pip install peft 'transformers[serving]'", and then ./serve.sh. It needs no GPU. Its first run
    merges the adapter in float32, into merged/. Then ask for the model named "merged" at http://127.0.0.1:{port}/v1.
  onnx: Run "pip install onnxruntime transformers jinja2", and then "python model/run_onnx.py Hello".
  unservable: The adapter in model/ loads with PEFT. vLLM can't apply it, so for a server, merge it and take the merged
    model.
  system: 'It was trained with this system prompt. Send it with every request:'
fit:
  title: Will it fit?
  fits: '{device}: about {needed:.1f} of {total:.1f} GB. It fits.'
  too_large: '{device}: about {needed:.1f} GB, and it has {total:.1f}. It won''t fit.'
  processes: '{count} processes'
  tokens: '{count:,} tokens per pass'
  checkpointing_on: activation checkpointing
  checkpointing_partial: activation checkpointing for long rows
  checkpointing_off: no checkpointing
  builtin: built-in
  step:
    train: Train
    merge: Merge
    export: Export
    deploy: Deploy
  serving: Serving it takes about {needed:.1f} GB.
  measured: 'Memory: {peak:.1f} GB at its peak; the estimate was {estimate:.1f} GB.'
eval:
  rows: '{rows:,} rows. In brackets, 95% confidence intervals.'
  rows_unseen: '{rows:,} rows, without the {seen:,} that were trained on. In brackets, 95% confidence intervals.'
  rows_seen: 'All {rows:,} rows were trained on, so these scores say nothing of new rows.'
  noise: within noise
  higher: higher
  lower: lower
  better: better
  worse: worse
  changed: 'By {metric}, rows that got better: {better:,}. Worse: {worse:,}.'
  likeness: On {count} general prompts, its replies are {likeness:.0%} like those of {base} (chrF).
  drop: Its loss on that model's replies moved by {drop:+.2f} a token; 0 is nothing forgotten.
  column:
    line: Line
    change: Change
    prompt: Question
    wanted: Expected
    tuned: This model
    base: Base
    seen: Trained on
  against: '{score:.0%}, against {baseline_score:.0%} without tuning.'
  baseline: '{name}: {score:.1%} · {speed} rows a second'
  headline:
    tied_beside_baseline: No clear gain over what needs no tuning
    worse_beside_baseline: Worse than what needs no tuning
    better: Better than {base}
    worse_on_seen: Worse than {base} on rows that were trained on, with no clear difference on the others
    better_on_seen: Better than {base}, but that is not shown on rows that it never saw
    worse: Worse than {base}
    noise: 'No clear difference from {base}: it is within noise'
    alone: Scored alone, as it has no base to compare with
  confusions: 'Commonest confusions: expected'
  replied: Replied
  times: Times
  forgetting: Forgetting.
  examples:
    better: Rows that got better
    worse: Rows that got worse
    lowest: The lowest scores
    general: Replies to general prompts
    wrong: The first 100 rows that are not fully right
  download: Download every row (CSV)
  unseen: 'on {rows:,} rows that were not trained on'
  seen: 'on {rows:,} rows that were trained on'
  part: Field
  tool_names: The tools' names
  row_count: Rows
  label: Label
  precision: Precision
  recall: Recall
  f1: F1
  by_label: Each label
  show_wrong: Wrong rows
  matrix: Confusion matrix
  matrix_about: Each line is an expected label, and each column a reply. These are the {count} weakest labels.
  other: Other
  task: Benchmark
  forgot:
    none: It is still about as good a general assistant.
    some: It has changed a little as a general assistant.
    much: It is clearly a worse general assistant. If that matters, train with "Keep it a general assistant" (--replay 0.2).
    ruinous: It is no longer a general assistant, and is fit for its task alone. If that matters, train with "Keep it a general assistant" (--replay 0.2).
  role:
    student: Student
    teacher: Teacher
    base: Base
  contender: '{role} {name}: {score} · {size} · tokens a second: {speed}'
  gap_is_noise: The difference between student and teacher is within noise. Speeds are on these rows, with up to 16 at once.
  gap_is_real: The difference between student and teacher is more than noise. Speeds are on these rows, with up to 16 at once.
  on_file: 'Questions from: {file}'
login:
  password: Password
  submit: Log in
  wrong: That is not the password.
  where: It is TUNEPROOF_PASSWORD, or else it was printed when Tuneproof started.
  log_out: 'Log out'
  ended: 'Your session has ended. Jobs run on.'
teach:
  title: Teach it a better reply
  better: What it should have said
  save: Save the correction
  left: The left reply is better
  right: The right reply is better
  saved: 'Saved to {name}. Rows: {rows:,}.'
  train: Train on these
settings:
  token: Hugging Face token
  token_help: For gated models and publishing. It is never shown again; blank keeps the saved one.
  save: Save
  forget: Forget the token
  server: A teacher's or a judge's URL
  key: Its API key
  key_help: It is sent to that server alone, and never shown again. Save a blank one to forget it.
  save_key: Save the key
  servers: 'Keys are saved for: {servers}'
  saved: Saved.
  no_keys: 'No key is saved.'
  token_saved: 'A token is saved.'
  token_none: 'No token is saved here.'
  token_variable: 'The token in the variable HF_TOKEN is used.'
doctor:
  title: Is this machine ready?
  about: Checks the driver, torch, the engines, the disk and the hub, and says how to fix each.
  run: Check this machine
  working: Checking
  bundle: Download a support bundle.
  bundle_about: It has versions, numbers and problem codes, and no log, name, path, secret or data.
  driver: GPU and driver
  torch: torch
  vllm: vLLM
  llama_cpp: llama.cpp
  gptq: GPTQ and AWQ
  disk: Free disk
  hub: Model hub
outdated:
  deleted: Deleted
  replaced: Replaced
  changed: Changed since
  failed: Failed later
  base_deleted: 'Its base is gone'
request:
  tool_call: A tool call
  parallel_calls: Parallel tool calls
  spaced_argument: A tool call with white space around an argument
  spelling: Rare characters in a stream
  schema: A JSON schema
  reply_form: Replies kept to its labels or JSON
  reasoning: Reasoning apart from the answer
  concurrent: Several requests at once
  long_prompt: A long prompt
  prompt_of: 'A prompt of {tokens:,} tokens, in a context of {context:,}'
smallest:
  title: '{metric} by file size, on {rows:,} rows'
  full: Not quantised
  as_good: As good, within noise
  unproved: Lower, on too few rows to rule out chance
  worse: Worse
  failed: Failed its check
  kept: Kept
score:
  before_and_now: '{metric}: {base_score:.0%} before, {score:.0%} now, on {scored_rows:,} rows that it never saw'
  now: '{metric}: {score:.0%}, on {scored_rows:,} rows that it never saw'
  against:
    better: 'Tuning helped. {metric}: {score:.0%}, against {baseline_score:.0%} without tuning, on {scored_rows:,} rows that it never saw'
    tied: 'No clear gain from tuning. {metric}: {score:.0%}, against {baseline_score:.0%} for a simpler method, on {scored_rows:,} rows that it never saw'
    worse: 'Tuning lost. {metric}: {score:.0%}, against {baseline_score:.0%} for a simpler method, on {scored_rows:,} rows that it never saw'
  interval: 'On other such rows it would score from {score_low:.0%} to {score_high:.0%} (95% confidence).'
  agreement: 'Agreement ({metric})'
  model_labelled: Answers in this data are model-labelled, by {teacher}. A score against them shows agreement with that model, and not accuracy.
  compare: Compare it with its teacher
  compare_in_terminal: '"tuneproof eval NAME" sets it beside its teacher and its base.'
  labels: 'Served by Tuneproof, it answers with one of its {count:,} labels, whatever it is asked. The replies shown here were left free, to check it.'
  json: 'Served by Tuneproof, it answers in JSON of the shape that it learned, whatever it is asked. The replies shown here were left free, to check it.'
  before_export: 'Before the export, which may have cost some of this. Evaluate it to find out.'
advice:
  title: What next?
  overfitting: 'It is overfitting: the held-out loss was lowest at step {step:,}. Train again with "Keep the best" or fewer epochs, or add rows.'
  rare_labels: 'It makes mistakes on labels that have too few rows: {labels}. Add rows of those.'
  improving: It was still improving at the end. Train again with more effort.
  levelled: It has stopped improving, so more steps would not help. Correct wrong rows, add new ones, or try a larger base model.
  nearly_perfect: It gets nearly every held-out row right. Try it on new questions before you rely on it.
  gamed: 'Mend the reward before you train again. More rows or more steps would only teach it the same shortcut.'
  few_held_out: '{rows:,} held-out rows are too few to tell how good it is. Add rows, train again with a larger held-out share (--eval-fraction 0.25), or evaluate it on another file.'
review:
  open: 'Review the rows that it doubts ({count:,})'
  in_terminal: 'Training rows that it doubts: {count:,}. "tuneproof report JOB rows.csv" lists them.'
  title: 'The rows that {name} doubts most'
  file: File
  line: Line
  doubt: Doubt
  place: '{file}, line {line}'
  prompt: Question
  answer: Your answer
  reply: The model's answer
  choice: Decision
  keep: Use mine
  accept: Use the model's
  drop: Drop the row
  train: Save and train again
  save: Only save
  drop_all: Mark all to drop
  close: Close
  saved: 'Saved as {name}. Answers changed: {changed:,}. Rows dropped: {dropped:,}.'
  teachers_title: 'The answers in {name} that the teacher was least sure of'
  teachers_about: Its mistakes gather here. You can change an answer, or drop its row.
  teachers_answer: The teacher's answer
  confidence: Confidence
  passage: Passage
  keep_row: Keep the row
  use: Save and use for training
  log_open: Review the logged requests
  log_title: The latest requests to {name}
  log_about: Correct the replies that are wrong, or drop them. Those that you keep become training data, with those of earlier
    reviews.
  log_answer: The model's reply
  predictions_title: 'The rows of {name} that the model was least sure of'
  predictions_answer: 'Answer'
  is_right: 'Right'
  unchecked: 'Not checked'
  update: 'Learn them, and update {name}'
  keep_for_all: 'Keep these corrections'
  kept_for_all: 'The corrections are kept. "Run all" uses them, and does not ask about these rows again unless you change a setting.'
  predictions_about: 'The least sure come first. Correct an answer, or mark it as right. Only those rows become training data, and the table that you download stays as it is.'
  about: 'Wrong answers in your data gather here, among some that are only hard. The model may have learned to repeat one by now. You can edit an answer in its box.'
reward:
  add_file: Add a reward file
  total: Reward
  cut: cut off
  trial: The reward, tried before training
  extremes: The best and the worst reply to one prompt of the latest step
  before_and_now: 'Reward: {base_score:.3g} before, {score:.3g} now, on {scored_rows:,} rows that it never saw'
  first_and_last: 'Reward while training: {reward_first:.3g} at first, {reward_last:.3g} at the end.'
  within_noise: The change is within noise.
  curve:
    reward: Reward
    held_out_score: Held-out score
    reply_tokens: Reply length, in tokens
    flat_groups: Share of groups without spread
  own_copy: 'It runs the copy of {name} that you uploaded, so changes to your own file do not reach it.'
  mend: 'Upload {name} again, and resume'
baseline:
  classical: A plain word classifier (TF-IDF)
  nearest: Copying the answer of the most similar training row
  prompted: The base with instructions and examples
  base: The base as it is
  better: '{baseline} does best without tuning, and the tuned model is clearly better.'
  worse: '{baseline} does clearly better than the tuned model. Try more effort, more rows or a larger base.'
  speed: Rows a second
  before: 'The model that it went on from'
  others: 'Also for comparison: {scores}.'
  tied: '{baseline} does best without tuning, and these rows do not show that the tuned model is better. Its own score holds all the same. To tell them apart, evaluate on more rows, or train on more.'
coverage:
  title: 'Accuracy against the share of rows answered, the surest first'
  all: 'all rows'
  at: 'At {target} accuracy it answers {answered:.0%} of rows, and leaves the rest to you.'
  basis: 'Estimated from {rows:,} held-out rows, with {certainty:.0%} confidence. It holds for rows like those.'
  none: 'Its {rows:,} held-out rows are too few, or too often wrong, to promise an accuracy on the rows that it is sure of.'
  fold: 'How often it is right when it is sure'
  at_all: 'It reaches {target} accuracy without leaving any row to you.'
handover:
  integrity: 'Integrity check'
  integrity_about: 'This says whether the files answer as the trained model did, and not whether the answers are good.'
  failed: 'Do not use it as it is. The end of the report says why.'
  codes: 'Problems, by their codes: {codes}.'
  quotes: 'This report quotes rows of the data. "tuneproof report --no-rows" leaves them out.'
  no_quotes: 'This report quotes no row, reply or prompt.'
  without_rows: 'Without rows'
  not_scored: 'It was not scored, so it is not known how good it is.'
  task: 'Task'
  open_task: 'It answers in its own words.'
  labels: 'Labels'
  data: 'Data'
  rows: '{files}. Rows trained on: {trained:,}. Held out to test it: {held_out:,}.'
  size: '{size:,.0f} MB'
  adapter_size: '{size:,.1f} MB, as an adapter that needs its base model'
  speed: 'Speed'
  reply_time: '{seconds:.2g} s for one reply, asked alone on the machine that checked it'
  mistakes: 'Typical errors, on held-out rows'
  label_task: 'It gives each text one of {count:,} labels.'
  json_task: 'It turns each text into a JSON object.'
  quotes_on_page: 'This report quotes rows of the data. It can also be saved without them.'
  scored_on: 'The scores are from its training, "{name}".'
storage:
  freed: 'Freed {size:,.0f} MB.'
  needed: 'Kept for {names}'
  kept_base: 'Kept, as other programs may use it: this workspace did not download it'
  kept_data: 'Kept, as they may be your only copy'
  nothing: 'There is nothing to free.'
  ask: 'Delete what nothing needs, {size:,.1f} MB? (--yes does not ask)'
  heading: 'Disk space'
  about: 'What takes room beside your models. A base that is deleted is downloaded again when it is needed.'
  what: 'What'
  why: 'Needed?'
  title:
    base: 'Base model {name}'
    checkpoints: 'Checkpoints of {name}'
    cache: 'Cache "{name}"'
    data: 'Uploaded and written data files'
  prune: 'Delete the unneeded files ({size})'
  spare: 'Not needed'
screen:
  eval: 'Evaluate a model'
  export: 'Export a model'
  publish: 'Publish to Hugging Face'
  verify: 'Check a model or a URL'
starter:
  tickets: 'Try a sample: route tickets'
  orders: 'orders to JSON'
  tools: 'tool calls'
  identity: 'a Chinese assistant'
mix:
  file: 'Mixed-in file {number}'
  rows: 'Rows from it'
  all: 'All, or 1000, or 2x'
role:
  system: 'System prompt:'
  user: 'User:'
  assistant: 'Model:'
  tool: 'Tool:'
models:
  all: 'All models'
  check_other: 'Check someone else''s model'
  search: 'Search by name, base, data or verdict'
  count: 'Models: {count:,}. Tick several to compare them.'
  none: 'No model matches.'
  more: 'Show more'
  pick: 'Compare {name}'
  unchecked: 'Not checked'
  not_scored: 'No score'
  score: 'Score'
  measured: '{metric}, on {rows:,} rows'
  held_out_loss: 'Held-out loss'
  other_rows: 'They were scored on different rows, so the higher score may not be the better model. Evaluate each on one file.'
  legend: 'Thick: held-out. Thin: training.'
  failed: 'It failed its last check, so do not use it. Check it again to see why, and what would mend it.'
  evaluate_it: 'It is intact, but no training has scored it. Evaluate it to see how good it is.'
  check_it: 'These files have not been checked, so no score is shown for them.'
  made_from: 'Made from'
  made_into: 'Used for'
  see_training: 'See its training'
  clone: 'Change settings and train again'
  checkpoints: 'Checkpoints ({count})'
  checkpoint: 'Step {step:,}'
  clear: 'Delete the training''s checkpoints and its copy of the data'
  confirm_clear: 'This frees {size}, and can''t be undone. The model stays, but the training can''t be resumed, and its held-out rows are gone.'
  delete: 'Delete'
  confirm: 'Deleting {name} frees {size}, and can''t be undone.'
  delete_now: 'Delete for good'
  beside:
    better: 'against {score:.0%} without tuning'
    tied: 'no clear gain over a simpler method ({score:.0%})'
    worse: 'worse than a simpler method ({score:.0%})'
  before_export: 'before export:'
