waiting:
  after:
    message: 等待 {job} 完成并通过检查。
  wait:
    message: 正在等待设备，排在 {job} 之后。
  evict:
    message: 正在卸载 {job} 以腾出空间。
  blocked:
    message: 部署 {job} 占用了此任务所需的内存。
    fix: 可以先暂停它，运行此任务，再自动恢复（“tuneproof make-room”）。
    fix_on_page: '可以先暂停它，运行此任务，再自动恢复。'
  successor:
    message: 已暂停，等待将要接替它的 {job}。若对方失败，它会自动恢复。
cancelled:
  after:
    message: 未运行，因为 {job} 没有完成并通过检查。
    fix: 继续那个任务后，此任务会重新排队。
  gave_way:
    message: 已卸载，以便为 {job} 腾出空间。
    fix: 下次发送消息时会重新加载。
  replaced:
    message: '{job} 已通过检查并接替了这个名称。'
  stopped:
    message: '{job} 已停止。'
    fix: 再次发送消息即可重新加载模型。
  undeployed:
    message: '{name} 已不再提供服务。'
    fix: 请重新部署，或选择其他模型。
killed:
  worker:
    message: 任务进程被 {signal} 终止。
    fix: 可以继续此任务，训练会从最近的检查点恢复。
  model:
    message: 模型进程被 {signal} 终止。
    fix: 可以继续此任务。
  supervisor:
    message: 任务因机器重启或其监管进程被终止而中断。
    fix: 可以继续此任务，训练会从最近的检查点恢复。
cuda_mismatch:
  unusable:
    message: 本机有 {device} 设备，但 torch {torch} 无法使用它。
    fix: 请更新驱动，或删除 .venv 后重新运行 ./run.sh，也可以选择 cpu 设备。
    button: 改用内置引擎
  error:
    message: 当前的 torch 版本与显卡或驱动不匹配（{cause}）。
    fix: 请更新驱动，或删除 .venv 后重新运行 ./run.sh。
    button: 改用内置引擎
  nccl:
    message: 用于显卡间通信的 NCCL 出错，或与当前的 torch 不匹配（{cause}）。
    fix: 请从 LD_LIBRARY_PATH 中移除其他 NCCL，或尝试 NCCL_P2P_DISABLE=1。
    button: 改用内置引擎
  driver:
    message: 检测到 NVIDIA 显卡，但驱动没有响应。
    fix: 请运行 nvidia-smi 查看原因；更新驱动后需要重启；在 Docker 中请加 --gpus all。
  no_gpu:
    message: 未发现 GPU，只适合约 1B 以下的模型。
    fix: 如果有显卡，请安装驱动；在 Docker 中请加 --gpus all。
port_in_use:
  gateway:
    message: 端口 {port} 已被其他程序占用。
    fix: 请停止该程序，或改用端口 {free}。
    button: 使用端口 {free} 部署
  bind:
    message: 无法打开端口 {port}：{cause}。
    fix: 请停止占用它的程序，或换一个端口。
  impostor:
    message: 在 {url} 应答的是另一个服务，而不是本次部署。
    fix: 请停止它，或换一个端口部署。
  moved:
    message: '端口 {port} 已被其他程序占用，因此模型改在端口 {free} 上提供服务。'
    fix: '请把新的地址告诉你的程序。'
unexpected_error:
  any:
    message: 任务遇到了 Tuneproof 不认识的错误：{cause}
    fix: 出错位置见错误详情。可以继续任务重试，如再次出现请反馈。
  exit:
    message: 任务进程以状态 {status} 退出，且没有给出原因。
    fix: 日志末尾可能有线索。可以继续任务重试。
engine_missing:
  linear_attention:
    message: 未安装 flash-linear-attention，因此该模型的循环层只能用较慢的内核训练。
    fix: 请运行 "./run.sh install fla"。
  vllm:
    message: 未安装 vLLM。
    fix: 请在有 NVIDIA GPU 的机器上运行“./run.sh install vllm”，或把 TUNEPROOF_VLLM 设为任意环境中的 vllm。
  slower:
    message: 未安装 vLLM，因此由速度较慢的内置引擎提供服务。
    fix: 请运行“./run.sh install vllm”后重新部署。
  llama_cpp:
    message: 未安装 llama.cpp 的 {program}。
    fix: 请运行“./run.sh install llama.cpp”。要使用自己的版本，请把 TUNEPROOF_LLAMA_CPP 设为它所在的文件夹。
    button: 安装并导出
  not_installed:
    message: 无法把 llama.cpp 安装到 {folder}：{cause}
    fix: 如果无法访问 conda-forge，请把 TUNEPROOF_CONDA_FORGE 设为它的镜像。也可以把 TUNEPROOF_LLAMA_CPP 设为自己的版本所在的文件夹。
  onnx:
    message: 未安装 {program}。
    fix: 请运行“./run.sh install onnx”。
  quantise:
    message: 未安装 {program}。
    fix: 请运行“./run.sh install quantise”。
  gptq:
    message: GPTQ 和 AWQ 模型需要 {program}，但尚未安装。
    fix: 请运行“./run.sh install gptq”。
  package:
    message: 尚未安装 {program}。
    fix: 请运行“.venv/bin/pip install {program}”。
  tasks:
    message: 未安装 lm-evaluation-harness。
    fix: 请运行“./run.sh install tasks”。
  documents:
    message: "没有安装用于读取 PDF、Word 和 HTML 的 {program}。"
    fix: "请运行“./run.sh install documents”。"
  math:
    message: "没有安装用于比较数学答案的 {program}。"
    fix: "请运行“./run.sh install math”。"
rank_failed:
  any:
    message: '{rank} 号进程失败，其余进程随之结束。{cause}'
    fix: 修复后点“继续”；多机训练需在每台机器上继续。
  launch:
    message: 各进程未能会合或已失联：{cause}
    fix: 请确认每台机器都能访问会合地址，并查看其他机器上的任务。
  differs:
    message: '{rank} 号进程的“{option}”与 0 号不同。'
    fix: 请让每台机器使用相同的模型、数据和选项。
slurm_failed:
  command:
    message: Slurm 的 {program} 失败：{cause}
    fix: 请对照“sinfo”的输出检查分区、GPU 数和时间上限。
  ended:
    message: Slurm 作业 {job} 以 {state} 状态结束。
    fix: 各节点必须能在相同路径下访问任务文件夹和这个 Python。如需更多内存，请在 sbatch 参数中加上 --mem。点“继续”可从最近的检查点接着训练。
  no_progress:
    message: Slurm 作业 {job} 还没保存下一个检查点就到了时间上限。
    fix: 请调大 --slurm-time，或调小 --save-steps。
  no_gpu:
    message: 节点 {node} 上看不到 NVIDIA 显卡。
    fix: 请换一个分区，或用 --slurm-gpus 0 在 CPU 上训练。
