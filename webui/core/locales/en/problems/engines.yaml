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
  many_models:
    message: 'The server at {url} has {count:,} models, such as {names}, and none was named.'
    fix: Name the one to ask, under "API name" (--served-name) or "Judge's model" (--judge-model).
  no_models:
    message: The server at {url} lists no model.
    fix: Deploy one, or name the model to ask for.
  finish_reason:
    message: A reply ended with the finish_reason {reason}, which OpenAI clients reject.
    fix: Update the server, or deploy with the built-in engine.
  only_reasoning:
    message: Every reply ended with its reasoning, and had no answer.
    fix: Check that the training rows have an answer after the reasoning, and the engine's reasoning parser.
  empty:
    message: Every reply was empty.
    fix: Check the training data and the chat template.
  stream:
    message: The streamed reply ("{streamed}") differs from the plain one, at temperature 0.
    fix: Check the server's streaming.
  ollama:
    message: In Ollama, a kind of request that the model was trained for did not pass. {cause}
    fix: For such requests, deploy the file here, on llama.cpp.
  filtered:
    message: The content filter of {model} withheld {count:,} of {total:,} replies. They count as wrong.
  unmarked:
    message: The judge gave no mark to {count:,} of {total:,} replies. Their rows are left out of its score.
  dropped_token:
    message: The model writes {token}, as it was trained to, but the server drops it from the reply because it is a special token.
    fix: Set "special" to false for it in the model's tokenizer files. Tuneproof's own trainings do that.
  calls_plain:
    message: 'A row''s tool calls came back as {got}. The trained model wrote {wanted}.'
    fix: Check the server's tool-call parser, or deploy with the built-in engine.
  calls_streamed:
    message: 'Streamed, a row''s tool calls came back as {got}. Without streaming they were {wanted}.'
    fix: Check the server's tool-call parser, or deploy with the built-in engine.
  calls_forced:
    message: 'With tool_choice "required", a row''s tool calls came back as {got}. With "auto" they were {wanted}.'
    fix: Leave tool_choice at "auto", or deploy with the built-in engine.
  garbled:
    message: 'The model wrote {wanted}, and a client received {got}.'
    fix: Update the engine, or deploy with another.
  schema_ignored:
    message: 'The server took a JSON schema and did not follow it. It replied {got}.'
    fix: Update the server, or deploy with the built-in engine.
  schema_changes:
    message: 'With a JSON schema that its answer already follows, the model replied {got}, and not {wanted}.'
    fix: Leave response_format out, or train on JSON that is spaced as the server spaces it.
  form_ignored:
    message: 'The server did not keep the model to its labels or its JSON. It replied {got}.'
    fix: Update the server, or deploy with the built-in engine.
  form_changes:
    message: 'Kept to its labels, the model replied {got}. By itself it replies {wanted}.'
    fix: 'Deploy with the built-in engine, or send a response_format of type "text".'
  reasoning_in_answer:
    message: 'The reasoning came back inside the answer: {got}'
    fix: Turn on the server's reasoning parser, or deploy with the built-in engine.
  concurrent:
    message: 'Among other requests, a reply is {drift:.2g} nats from the same reply alone. Rounding explains only {allowed:.2g}.'
    fix: The server's batching or its prefix cache is at fault. Update it, or deploy with another engine.
  concurrent_words:
    message: '{count} of {total} replies had other words among other requests than alone, at temperature 0.'
    fix: Check the server's batching, and that it honours the temperature.
  long_prompt:
    message: 'A prompt of {tokens:,} tokens failed, though the context is {context:,}. {cause}'
    fix: Deploy it with a shorter context.
  prompt_cut:
    message: 'The server was sent {tokens:,} tokens, read only {read:,}, and gave no error.'
    fix: Raise the server's context, or keep prompts shorter than that.
  no_judge:
    message: The judge, {model}, gave no mark to a trial answer.
    fix: Choose a model that can follow instructions as the judge.
withheld:
  any:
    message: This deployment takes no traffic. Any earlier one of its name is unaffected.
    fix: If you accept the fault, you can override the verdict.
    button: Serve it anyway
overridden:
  any:
    message: It is serving only because its failed verdict was overridden.
  predicts:
    message: '{model} failed its check, so its predictions may not be those of the model that was trained.'
engine_changed:
  memory:
    message: vLLM would not fit the GPU with this model, so the built-in engine serves it.
  failed:
    message: 'vLLM could not start, so the built-in engine serves the model, and more slowly. The cause: {cause}'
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
  frozen:
    message: The engine made no progress for {seconds} seconds, and was ended.
export_unsupported:
  gguf_experts:
    message: This {type} model has experts or recurrent layers, and Tuneproof writes GGUF only for its dense relatives.
    fix: Merge it, convert that with llama.cpp's convert_hf_to_gguf.py, and check the file with tuneproof verify.
    fix_on_page: 'Merge it, convert that with llama.cpp''s convert_hf_to_gguf.py, and give the file to "Check someone else''s model" on the Models tab.'
  experts:
    message: This {type} model is a mixture of experts, and its experts can't be quantised here.
    fix: Deploy it on vLLM with the engine flags "--quantization fp8", which rounds it as it loads.
  family:
    message: Tuneproof writes GGUF for {known}, and this is a "{type}" model.
    fix: Merge it, convert that with llama.cpp's convert_hf_to_gguf.py, and check the file with tuneproof verify.
    fix_on_page: 'Merge it, convert that with llama.cpp''s convert_hf_to_gguf.py, and give the file to "Check someone else''s model" on the Models tab.'
  tokenizer:
    message: Tuneproof can't write this model's tokenizer ({kind}) as GGUF.
    fix: Merge it, convert that with llama.cpp's convert_hf_to_gguf.py, and check the file with tuneproof verify.
    fix_on_page: 'Merge it, convert that with llama.cpp''s convert_hf_to_gguf.py, and give the file to "Check someone else''s model" on the Models tab.'
  tensor:
    message: Tuneproof knows no place in GGUF for the tensor {name}.
    fix: Merge it, convert that with llama.cpp's convert_hf_to_gguf.py, and check the file with tuneproof verify.
    fix_on_page: 'Merge it, convert that with llama.cpp''s convert_hf_to_gguf.py, and give the file to "Check someone else''s model" on the Models tab.'
  setting:
    message: Tuneproof can't write {name} = {value} as GGUF.
    fix: Merge it, convert that with llama.cpp's convert_hf_to_gguf.py, and check the file with tuneproof verify.
    fix_on_page: 'Merge it, convert that with llama.cpp''s convert_hf_to_gguf.py, and give the file to "Check someone else''s model" on the Models tab.'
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
gate:
  worse:
    message: 'The gate held it back: it scores {score:.0%}, and the live version {live_score:.0%}, on {rows:,} rows. {name}
      is unchanged.'
    fix: Look at the rows that changed.
    button: Deploy it without the gate
  lower:
    message: It scores {score:.0%}, and the version that it replaces {live_score:.0%}. On {rows:,} rows that could be chance,
      so the gate let it pass.
    fix: More rows would tell. "tuneproof rollback {name}" brings the other back.
    fix_on_page: 'More rows would tell. "Roll back" brings the other back.'
  unproved:
    message: 'The gate held it back: it scores {score:.0%}, and the live version {live_score:.0%}. On {rows:,} rows it may
      be as much as {drop:.0%} worse. {name} is unchanged.'
    fix: Look at the rows that changed. More rows would tell whether that is chance.
    button: Deploy it without the gate
  blind:
    message: 'The gate held it back: neither version got any of the rows right, so they show nothing. {name} is unchanged.'
    fix: Check that the file and the score suit the task.
    button: Deploy it without the gate
  absent:
    message: 'The gate held it back: {model}, the latest version of {name}, is paused or stopped, so the two could not be compared.'
    fix: Start that version first. If the two don't fit in memory together, evaluate each on one file.
    button: Deploy it without the gate
  alone:
    message: Nothing else is serving {name}, so the gate had nothing to compare it with.
  trained:
    message: Only the new version was trained on {count:,} of the gate's {total:,} rows. That leaves fewer than the {least}
      that a fair comparison needs, so the live version goes on serving.
    fix: Give the gate rows that the new version was not trained on.
    button: Deploy without the gate
  few_rows:
    message: The gate's file has {rows:,} questions with answers, and needs {least}.
    fix: Add rows. With so few, a worse model would pass as chance.
no_rollback:
  unknown:
    message: Nothing has been deployed as {name}.
    fix: Give the name that clients ask for.
  first:
    message: '{name} has no earlier version.'
  changed:
    message: Version {version} of {name} was {model}, whose files have changed or are gone.
    fix: Restore them, or deploy another model under that name.
engine_missing:
  slurm:
    message: Slurm's {program} was not found.
    fix: Run Tuneproof on a machine from which you can submit jobs.
no_calibration:
  free_text:
    message: 'This model writes free text, for which there is no calibration.'
    fix: 'Leave the target accuracy out.'
  no_rows:
    message: 'This model has no calibration, and no held-out rows here to measure one on.'
    fix: 'Train it here with rows held out, or leave the target accuracy out.'
  few_rows:
    message: 'Its {rows:,} held-out rows are too few to show an accuracy of {target}. That takes {needed:,}.'
    fix: 'Leave the target accuracy out, or train with more rows held out.'
  rounded:
    message: 'This model was rounded after its calibration, and its held-out rows are not here to measure that again.'
    fix: 'Use it in the workspace where it was trained, or leave the target accuracy out.'
  not_tried:
    message: 'Its held-out rows are not here, so the target was not tried on this engine. The calibration from its training is used.'
  out_of_reach:
    message: 'It gets {score:.0%} of its {rows:,} held-out rows right, and they do not show an accuracy of {target} even on the surest. It would decline every request.'
    fix: 'Choose a lower target, or train on more rows.'
  all_unsure:
    message: 'It gets {score:.0%} of its {rows:,} held-out rows right, and they do not show an accuracy of {target} even on the surest. So every row is marked unsure.'
    fix: 'Choose a lower target, or train on more rows.'
  too_high:
    message: 'Its {rows:,} held-out rows are too few to show an accuracy of {target}. That takes {needed:,}.'
    fix: 'They can show {highest:g} at most (--target-accuracy). Or leave the target out, or train with more rows held out.'
cannot_update:
  not_serving:
    message: 'Nothing is serving {name}.'
    fix: 'Deploy it first: the new version must be compared with the live one.'
  under_way:
    message: 'A new version of {name} is under way already.'
    fix: 'Wait for it, so that the next update has its rows too.'
  no_training:
    message: '{model} does not come from one training whose rows are still in this workspace.'
    fix: 'Train on all the rows, and deploy that with a gate.'
  reward:
    message: '{model} was trained by a reward, and not on answers.'
    fix: 'Train on all the rows, and deploy that with a gate.'
  nothing_new:
    message: '{model} has every row of {file} already.'
  few_rows:
    message: 'Only {rows:,} rows are held out, and the gate needs {least} to compare the two versions.'
    fix: 'Give at least {needed:,} new rows. Some of them are then held out too.'
