no_template:
  any:
    message: '{model} has no chat template, so it gets a plain "User: / Assistant:" one.'
    fix: The template is saved with the result. An instruction-tuned model needs less data.
model_unsupported:
  mlx:
    message: '{adapter} is an MLX adapter, and Tuneproof loads PEFT adapters.'
    fix: Make a whole model of it with mlx_lm.fuse, and choose that.
  not_peft:
    message: The adapter_config.json of {adapter} has no peft_type, so PEFT did not write it.
    fix: Merge it with the tool that trained it, and choose the merged model.
  classifier:
    message: '{adapter} is a classifier''s adapter ({task}). Its head gives scores, and it writes no text.'
    fix: Choose an adapter that was trained to generate text.
  start:
    message: The start of {adapter} ({start}) changed its base's weights in a way that is random or depends on data. That
      can't be rebuilt from the base.
    fix: Save it again from its training as a plain LoRA, with PEFT's path_initial_model_for_weight_conversion.
  any:
    message: '{model} is a "{type}" model, not a causal language model.'
    fix: Choose a model that generates text.
  template:
    message: This model's chat template leaves the answer out.
    fix: Tick "Plain template", or choose another model.
  distil_images:
    message: "Rows with images can't be distilled."
    fix: "Let the teacher write the answers, and train on those."
    button: "Let it write the answers"
  packed_experts:
    message: 'The experts of a {type} model give other results in Tuneproof''s 4-bit layers than in its own.'
    fix: 'Train it with --quantize none.'
remote_code:
  any:
    message: This model needs to run Python code from its own folder.
    fix: Allow that only if you trust its author.
    button: Allow its code and run
merge_unsupported:
  option:
    message: This adapter uses {option}, and PEFT can't merge such an adapter.
    fix: Deploy the adapter unmerged.
  quantised:
    message: '{base} is stored quantised, so its original weights are not here.'
    fix: Give the unquantised model as the base.
  kind:
    message: A {kind} adapter changes no weights, so it can't be merged.
    fix: Use it unmerged, through PEFT.
  combine:
    message: '{adapter} is more than a plain LoRA, so it can''t be weighted or combined.'
    fix: Merge it alone.
  experts:
    message: '{adapter} tunes a mixture''s experts, and PEFT can''t weight or combine such an adapter.'
    fix: Merge it alone, or train with LoRA targets that leave the experts out.
  bias:
    message: The adapter has a bias of its own (lora_bias), and the base's layers have none to merge it into.
    fix: Deploy the adapter unmerged.
experts_untrained:
  any:
    message: The experts, which are {share:.0%} of this model, are not trained.
    fix: To train them, start a new run with LoRA or rsLoRA, and without LoRA dropout.
precision_raised:
  serves_adapter:
    message: In float32 the merged model needs about {needed:.0f} GB, and the GPU has {total:.0f} GB. So the adapter that
      it was merged from is served on its base, in about {unmerged:.0f} GB.
  too_large:
    message: In float32 the merged model needs about {needed:.0f} GB to serve, and the GPU has {total:.0f} GB.
    fix: The adapter keeps all of the update on the 16-bit base, in about {unmerged:.0f} GB.
    button: Deploy the adapter
  any:
    message: 'Saved in {dtype}: rounding to the base''s {base} would have kept only {kept:.0%} of the update.'
    fix: Load it in {dtype}, as its config says.
out_of_memory:
  needs_smaller:
    message: Training {model} needs about {needed:.1f} GB, and the GPU has {total:.1f} GB. It was not started.
    fix: '{smaller} fits this GPU. To try all the same, choose the quantization yourself.'
    button: Train the smaller model
  needs_shorter:
    message: Training {model} on these rows needs about {needed:.1f} GB, and the GPU has {total:.1f} GB. It was not started.
    fix: Rows of up to {limit:,} tokens fit. To try all the same, choose the quantization yourself.
    button: Train with that length limit
  needs_lora:
    message: Training {model} by this method needs about {needed:.1f} GB, and the GPU has {total:.1f} GB. It was not started.
    fix: LoRA fits. To try all the same, choose the quantization yourself.
    button: Train with LoRA
  serving:
    message: Serving the tuned {model} needs about {needed:.1f} GB, and this machine's GPU has {total:.1f} GB. Nothing was
      started.
    fix: Choose a smaller model, or train it here and deploy it on another machine.
    button: Train without deploying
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
not_finite:
  gradients:
    message: In {count:,} of {steps:,} steps the gradients overflowed float16, so those steps learned nothing and training
      stopped.
    fix: Train in float32, or in bfloat16 on a GPU that has it.
    button: Train in float32
  skipped:
    message: In {count:,} of {steps:,} steps the gradients overflowed float16, so those steps learned nothing.
    fix: Train for longer, in float32, or in bfloat16 on a GPU that has it.
  loss:
    message: The loss stopped being a number at step {step}, so training stopped.
    fix: Lower the learning rate, or train in bfloat16 or float32.
  output:
    message: 'The model''s output in {precision} is not a number: its weights are damaged, or overflow this precision.'
    fix: Make the model again, in float32 if it recurs.
  weights:
    message: '{model} has weights that are not numbers.'
    fix: Its files are damaged. Download or make it again.
  merged:
    message: '{tensor} has values that {dtype} can''t hold.'
    fix: Merge in float32. If that fails too, the adapter is damaged.
  unsafe:
    message: '{model} overflows float16.'
    fix: Train it in bfloat16 or float32.
    button: Train in a safe precision
slow_path:
  gradients:
    message: With shared beginnings, the first batch's gradients were {difference:.0%} off. So it trains on padded batches,
      which is slower and exact.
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
  logits_differ:
    message: Computed a slice at a time, this model's loss differs from its own. So it is computed whole, and long answers
      take more memory than estimated.
  logits:
    message: This model's loss can't be computed a slice at a time ({cause}), so long answers take more memory than estimated.
  serving:
    message: The built-in engine has no continuous batching for this model ({cause}), so it is slow under many requests.
    fix: For those, deploy it on vLLM.
  images:
    message: Rows with images go through the model one at a time.
made_to_fit:
  serves_adapter:
    message: The merged model would not fit the GPU, so nothing is merged. The adapter is served on its quantized base, in
      about {needed:.1f} GB.
  serves_int4:
    message: The merged model would not fit the GPU, so it is exported in 4 bits and served in about {needed:.1f} GB.
  nf4:
    message: 'The model would not fit in 16 bits, so it is loaded in 4 (QLoRA): about {needed:.1f} GB of {total:.1f} GB.'
  sharded:
    message: 'The model would not fit on one card, so it is split over {count}: about {needed:.1f} GB of {total:.1f} GB
      on each.'
kept_best:
  any:
    message: The result is from step {step:,}, where the held-out loss was lowest. Training ran {last:,} of {planned:,}
      steps.
out_of_time:
  stopped:
    message: Training stopped at step {last:,} of {planned:,}, to keep to its time budget.
    fix: Its steps were slower than when they were timed. Give it more minutes, or a machine that is otherwise idle.
  overrun:
    message: The job took {seconds:,} s longer than its budget of {minutes:g} minutes.
    fix: Fetching, loading and checking the model are never cut short. Give it more minutes.
reward_failed:
  load:
    message: "The reward file {file} can't be loaded: {cause}"
    fix: "Mend it, and resume."
  slow_load:
    message: "The reward file has not loaded after {seconds} seconds."
    fix: "Look for code at its top level that waits, and resume."
  unclear:
    message: "In {file}, {name} is written as a reward, and {user} calls it. It may be meant as a reward or as a helper."
    fix: "Name each reward, as in {file}:FUNCTION, or begin a helper's name with an underscore."
  no_function:
    message: "The reward file {file} has no function {name}(completions, **kwargs)."
    fix: "Write one that returns a number for each completion, as for TRL."
  raised:
    message: "The reward {name} failed on line {line} of {file} (\"{prompt}\"): {cause}"
    fix: "The details have the replies. Mend it, and resume."
  hangs:
    message: "The reward {name} took over {seconds:g} seconds on line {line} of {file} (\"{prompt}\")."
    fix: "The details have the replies. Mend it and resume, or allow more time (--reward-timeout)."
no_signal:
  flat:
    message: "Stopped at step {step:,}: in each of {count:,} groups, all replies got the same reward ({reward:.3g} on average), so none can be preferred."
    fix: "If they are all wrong, do a short supervised run first, and go on from its adapter. Or add a reward for being partly right, or use a larger group. If they are all right, use harder rows."
    button: "Do a supervised run first"
  cut:
    message: "Stopped at step {step:,}: {share:.0%} of the replies were cut off at {limit:,} tokens, so the reward sees no whole answer."
    fix: "Allow longer replies (--max-reply-tokens), ask for short ones in the system prompt, or do a short supervised run first."
    button: "Allow longer replies"
  no_reward:
    message: "No reward applies to any of {count:,} replies: each returned None."
    fix: "Check the reward against the rows' columns."
  settled:
    message: "It ended early, at step {step:,}: its replies to a prompt now all get the same reward ({reward:.3g} on average), so there is no more to learn from these rows."
  dead:
    message: "The reward {name} never told two replies to a prompt apart, so it taught nothing."
    fix: "Check it against the replies of the trial. If no reply ever earns it, reward a step towards it."
  gamed:
    message: "The reward has risen, and the held-out score has not. The model may have found a way to the reward that skips the task."
    fix: "Read its best replies, and make the reward stricter."
  sampler:
    message: "At step {step:,}, the sampler's log-probabilities were {gap:.2g} from the trainer's, which is more than rounding explains. The replies are then not quite those of the model that is trained."
    fix: "Train with padded batches (--padded-batches), or in float32."
