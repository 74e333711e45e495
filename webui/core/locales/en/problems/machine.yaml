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
    fix_on_page: 'Pause it, run this job, and bring it back.'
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
  undeployed:
    message: '{name} is no longer deployed.'
    fix: Deploy it again, or choose another model.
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
  moved:
    message: 'Another program has taken port {port}, so the model is served on port {free}.'
    fix: 'Give your programs the new URL.'
unexpected_error:
  any:
    message: 'The job met an error that Tuneproof does not know: {cause}'
    fix: The traceback shows where. Resume to try again, and report it if it recurs.
  exit:
    message: The job's process ended with status {status} and gave no reason.
    fix: The end of its log may show one. Resume to try again.
engine_missing:
  linear_attention:
    message: flash-linear-attention is not installed, so this model's recurrent layers train on slower kernels.
    fix: Run "./run.sh install fla".
  vllm:
    message: vLLM is not installed.
    fix: On a machine with an NVIDIA GPU, run "./run.sh install vllm". Or set TUNEPROOF_VLLM to a vllm in any environment.
  slower:
    message: vLLM is not installed, so the built-in engine serves this model, and more slowly.
    fix: Run "./run.sh install vllm", then deploy again.
  llama_cpp:
    message: llama.cpp's {program} is not installed.
    fix: Run "./run.sh install llama.cpp". To use your own build, set TUNEPROOF_LLAMA_CPP to its folder.
    button: Install it and export
  not_installed:
    message: 'llama.cpp could not be installed into {folder}: {cause}'
    fix: If conda-forge is out of reach, set TUNEPROOF_CONDA_FORGE to a mirror of it. Or set TUNEPROOF_LLAMA_CPP to the folder of your own build.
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
  tasks:
    message: lm-evaluation-harness is not installed.
    fix: Run "./run.sh install tasks".
  documents:
    message: "{program}, which reads PDF, Word and HTML, is not installed."
    fix: "Run \"./run.sh install documents\"."
  math:
    message: "{program}, which compares mathematical answers, is not installed."
    fix: "Run \"./run.sh install math\"."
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
slurm_failed:
  command:
    message: 'Slurm''s {program} failed: {cause}'
    fix: Check the partition, the GPUs and the time limit against "sinfo".
  ended:
    message: Slurm's job {job} ended as {state}.
    fix: Its nodes must see the job's folder and this Python at the same paths. For more memory, add --mem to the sbatch
      flags. Resume goes on from the last checkpoint.
  no_progress:
    message: Slurm's job {job} reached its time limit before its next checkpoint.
    fix: Raise --slurm-time, or lower --save-steps.
  no_gpu:
    message: The node {node} shows no NVIDIA GPU.
    fix: Choose another partition, or train on its CPUs with --slurm-gpus 0.
