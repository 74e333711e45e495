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
  wrapped:
    message: The adapter was saved from a model that was wrapped otherwise than {base}. It calls a layer {theirs}, which is {ours} here.
    fix: Save it again from the unwrapped model, with the version of transformers that loads the base, or rename its tensors.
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
  replaced:
    message: '{model} was trained on an earlier model called {base}. That name now belongs to other weights, which {job} made.'
    fix: Put the earlier model back into the workspace, under any name, or train again.
  resumed:
    message: '{model} now has other weights than when this training began, so its checkpoints no longer fit.'
    fix: Put the earlier model back, or start a new training.
weights_mismatch:
  missing:
    message: '{model} lacks tensors, or has them in the wrong shape, so they would load as random numbers ({count:,},
      such as {example}).'
    fix: Make or download the model again.
    button: Merge again
  beside_adapter:
    message: 'The adapter {adapter} has weights beside it that are no part of it: {files}. If they were trained too, the adapter alone is not the trained model.'
    fix: Merge it with the tool that trained it. If the files are not needed, move them out of its folder.
  changes_base:
    message: Loading the adapter {adapter} changes its base's weights, as with PiSSA or OLoRA. Nothing else on that base would answer as it should.
    fix: Deploy it by itself, or merge it.
  stale:
    message: '{folder} holds {file} beside other weights, and engines differ on which wins.'
    fix: Remove the files that are left over.
    button: Merge again
  unmerged:
    message: '{count:,} of the {total:,} tensors that the adapter changes lack its update, such as {example}.'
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
  differs:
    message: Its config has {name} = {got} where training had {wanted}. The probes don't show it, and other prompts may.
    fix: Restore the base's config.json, unless you changed it on purpose.
  gguf_value:
    message: '{file} has {name} = {got}, and training had {wanted}.'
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
  system_not_in_files:
    message: The chat template in {folder} lacks the system prompt that the model was trained with. Another program that
      loads these files answers without it.
    fix: Merge or export the adapter here, or send that system prompt with every request.
  system_not_served:
    message: This server does not supply the system prompt that the model was trained with, so a client that sends none
      gets other answers.
    fix: Give the server the chat template in the model's folder, or send that system prompt with every request.
  default_system:
    message: Rows without a system prompt ({count:,}) get the template's own, while the others keep theirs.
    fix: Set a system prompt to give those rows yours.
  reasoning:
    message: 'Rows with reasoning, which this model''s template leaves out or switches off: {count:,}. The first is
      line {line} of {file}.'
    fix: Only their answers are learned. Choose a model that thinks by default, or put the reasoning in the answer without
      tags.
  shared:
    message: The adapter {adapter} has another chat template than the others, and a server has only one.
    fix: Deploy it on its own.
  gguf_template:
    message: '{file} has no chat template, so llama.cpp would use a default one.'
    fix: Export it here.
  ollama:
    message: In Ollama, the Modelfile's template builds another prompt. {cause}
    fix: Serve the file with llama.cpp, where it passed.
  conversation:
    message: 'Prompts like your rows are built as in training, but one with a system prompt and earlier turns is not: {got}.'
    fix: Restore the chat template that it was trained with.
  teacher_template:
    message: "The teacher {teacher} has another chat template, and reads the rows in the student's. It may teach worse than it answers."
  teacher_system:
    message: "The teacher {teacher} was trained with a system prompt that these rows lack. It may teach worse than it answers."
    fix: "Train with that system prompt (--system)."
  stored_teacher:
    message: "A row's tokens are not those that the teacher read, as when a template writes the date and a day has ended."
    fix: "Resume the job."
never_stops:
  calls:
    message: Given a tool's result, the model called a tool again in {count} of {total} tries, and did not answer. A program that runs its calls may never get a reply.
    fix: Add conversations that go on after the call, with the tool's result and the answer.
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
    fix: Check it against its adapter. The models that were trained or merged in this workspace have a reference.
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
    fix: After "ollama create", check its URL on the Models tab.
  ollama_tools:
    message: Tuning kept was not measured in Ollama. Every recorded row has tools, which Ollama writes out in another order.
    fix: The same file was measured in llama.cpp. Try a few of your own requests in Ollama.
  ollama_failed:
    message: The Modelfile could not be tried. {cause}
    fix: Update Ollama.
  other_machine:
    message: This machine has done its part. The result is saved and checked on rank 0.
  base:
    message: The base could not be asked, so the model is scored alone. {cause}
  other_prompt:
    message: This says nothing while the model is given another prompt than in training.
  calls:
    message: Not shown, as there is no such row that fits and that the trained model answers exactly.
  calls_changed:
    message: Not shown, as these weights no longer write the row's call word for word.
  spelling:
    message: Not shown, as the model could not be made to write the test text.
  schema:
    message: Not shown, as the model was still thinking when its tokens ran out.
  concurrent:
    message: Not shown, as the server takes too few requests at once.
  long_prompt:
    message: Not shown, as the server refuses one or does not count its tokens.
  teacher:
    message: "It was not compared with its teacher. {cause}"
  teacher_url:
    message: "It was not compared with its teacher, as that would send these rows to {url}."
    fix: "To allow that, name the teacher (--teacher)."
    button: "Send them, and compare"
barely_trained:
  any:
    message: The adapter barely changes the model ({signal:.2g} nats).
    fix: Train longer, or with a higher learning rate.
  too_low_to_compare:
    message: The unquantised model scores only {score:.0%}, so a loss could not be seen. Nothing below Q8_0 was tried.
    fix: Train it further, or choose a quantisation yourself.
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
  trait:
    message: 'On one kind of row, the model is {drift:.2g} nats from the trained one, and {precision} explains only {allowed:.2g}. {rows}'
    fix: Make it again from the adapter.
    button: Merge again
  rows_with_tool_call:
    message: 'It shows on rows with a tool call.'
  rows_with_parallel_calls:
    message: 'It shows on rows with parallel tool calls.'
  rows_with_reasoning:
    message: 'It shows on rows with reasoning.'
  rows_with_json:
    message: 'It shows on rows that are answered in JSON.'
  rows_with_turns:
    message: 'It shows on conversations of several turns.'
  rows_with_images:
    message: 'It shows on rows with images.'
  rows_with_added_tokens:
    message: 'It shows on rows with added tokens.'
  rows_with_long:
    message: 'It shows on long prompts.'
  rows_in_script:
    message: 'It shows on text in the {script} script.'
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
  vocabulary:
    message: 'Token {token} now reads {got}, and in training it was {wanted}. Replies would come out as other text.'
    fix: Use the tokenizer that it was trained with.
    button: Merge again
  teacher:
    message: "The teacher {teacher} has another tokenizer than {model}, so its probabilities are of other tokens."
    fix: "Choose a teacher of the same family. Or let this one write the answers, and train on those."
    button: "Let it write the answers"
outdated:
  deleted:
    message: '{name} has been deleted.'
  replaced:
    message: The model that this job made has been deleted. {name} is now another model.
  changed:
    message: The files of {name}, or of its base, have changed since this check.
    fix: Check it again.
  failed:
    message: '{name} passed here, but failed its latest check.'
    fix: Check it again to see why.
  restart:
    message: The server stopped, and was not started again, because the files of {name} have changed since it was deployed.
    fix: Resume the job to check and serve them as they are now.
  teacher:
    message: "{name} is no longer the model that taught it."
  base_deleted:
    message: '{name} is an adapter, and its base, {base}, has been deleted. It can''t answer without that.'
    fix: 'Put that base back, use a model that was merged from it, or train again on another base.'
