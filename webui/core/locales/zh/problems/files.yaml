newer_format:
  any:
    message: '{path} 由更新版本的 Tuneproof 写入（格式 {found}，当前支持 {known}）。'
    fix: 请升级 Tuneproof。文件未被改动。
workspace_unusable:
  any:
    message: 无法使用工作区 {path}：{cause}。
    fix: 请把 TUNEPROOF_HOME 设为可写的文件夹。
missing_file:
  data:
    message: 找不到文件 {path}。
    fix: 请检查路径，或重新上传。
  model:
    message: '{folder} 中缺少 {file}。'
    fix: 请选择完整的模型文件夹，或重新生成该模型。
    button: 重新合并
  pickle:
    message: '{folder} 中只有 pickle 格式的权重，加载时可能执行代码。'
    fix: 请转换为 {file}，或换一个模型。
    button: 重新合并
  pickled_adapter:
    message: '{adapter} 的权重只存在 adapter_model.bin 中。这是 pickle 文件，加载时可能执行代码。'
    fix: 合并时可以用 torch 的仅权重加载器转换它（--read-pickle）。请只对可信的文件这样做。
    button: 转换并合并
  not_adapter:
    message: '{model} 不是适配器。'
    fix: 请选择训练结果，或含有 adapter_config.json 的文件夹或模型库 ID。
  is_adapter:
    message: '{model} 是适配器，而这里需要完整的模型。'
    fix: 请先合并，再选择合并后的模型。
  entry:
    message: 条目“{entry}”指向 {file}，但它不在 dataset_info.json 所在的文件夹中。
    fix: 请提供整个文件夹（路径或 zip），或直接提供数据文件。
  hub_data:
    message: 没有文件 {data}，模型库中也没有你可以读取的同名数据集。
    fix: 请检查拼写。私有数据集需要在“设置”中填写令牌，或设置 HF_TOKEN。
  gated_data:
    message: 数据集 {data} 需要授权。
    fix: 请先在其页面上接受条款，再到“设置”中填写令牌，或设置 HF_TOKEN。
  unreachable_data:
    message: 没有文件 {data}，也无法从模型库获取同名数据集。
    fix: 请检查拼写和网络，或在“设置”中选择镜像，或手动下载其文件。
  token_data:
    message: 读取数据集 {data} 时，模型库拒绝了你的令牌：它已过期、被撤销，或没有读取权限。
    fix: 请在“设置”中填写新令牌或清除令牌。若设置了 HF_TOKEN 或用过 "hf auth login"，请更新那里的令牌。
  offline_data:
    message: 没有文件 {data}，本机也没有同名数据集，且下载已关闭。
    fix: 请在“设置”中开启下载、取消 HF_HUB_OFFLINE，或指定文件。
  checkout:
    message: Space 需要从 Tuneproof 的源码克隆发布，而 {folder} 中没有 {file}。
    fix: 请克隆仓库，并在其中运行 ./run.sh space。
  exported:
    message: '{model} 是导出或量化后的模型，只能用于推理。'
    fix: 请选择导出它之前的模型。
  reward:
    message: "找不到奖励文件 {path}。"
damaged_file:
  pickle:
    message: '{path} 已损坏，或其中不只有张量，因此没有转换。'
    fix: 请把适配器重新保存为 safetensors 格式。
  json:
    message: '{path} 已损坏（{cause}）。'
    fix: 请恢复该文件，或重新生成模型。
    button: 重新合并
  weights:
    message: '{path} 不完整或已损坏（{cause}）。'
    fix: 请重新复制或下载。
    button: 重新合并
  gguf:
    message: llama.cpp 无法加载该文件：{cause}
    fix: 请重新导出或下载。
  download:
    message: 下载的 {file} 已损坏：校验和与模型库登记的不一致。
    fix: 点“继续”重新下载。
model_unavailable:
  nowhere:
    message: “{model}”既不是工作区中的模型，也不是文件夹或模型库 ID。
    fix: 请检查拼写。模型库 ID 的格式为 owner/name。
  base:
    message: 适配器 {adapter} 的基座是“{model}”，但本机上没有它。
    fix: 请在合并时手动指定基座模型（--base）。
  no_base:
    message: 适配器 {adapter} 没有写明它的基座。
    fix: 请在合并时手动指定基座模型（--base）。
  gated:
    message: '{model} 需要申请访问。'
    fix: 请先在模型页面接受许可，再到“设置”中填写令牌，或设置 HF_TOKEN。
  unknown:
    message: 模型库中没有 {model}，或者它是私有的。
    fix: 请检查拼写。私有模型需要在“设置”中填写令牌，或设置 HF_TOKEN。
  network:
    message: 无法下载 {model}：连不上模型库，或模型库不提供它。
    fix: 请检查名称和网络，在“设置”中选择镜像或魔搭，或指定文件夹。下载会从中断处继续。
  weights:
    message: 无法下载 {model} 的 {file}。
    fix: 请检查网络后继续。没有 safetensors 权重的模型不会被加载。
  token:
    message: 读取 {model} 时，模型库拒绝了你的令牌：它已过期、被撤销，或没有读取权限。
    fix: 请在“设置”中填写新令牌或清除令牌。若设置了 HF_TOKEN 或用过 "hf auth login"，请更新那里的令牌。
  gguf:
    message: '{model} 是 GGUF 文件的仓库，不能通过模型库 ID 加载：{files}。'
    fix: 如需运行，请用 "hf download {model} FILE --local-dir ." 下载其中一个文件并填写其路径。如需训练，请选择转换前的模型。
  no_config:
    message: '{model} 既没有 config.json 也没有 adapter_config.json，不是 transformers 能加载的模型或适配器。'
    fix: 如果其中是 GGUF 文件，请下载一个并填写其路径；否则请选择转换前的模型。
  offline:
    message: 本机没有 {model}，且下载已关闭。
    fix: 请在“设置”中开启下载、取消 HF_HUB_OFFLINE，或指定文件夹。
  modelscope:
    message: 魔搭社区没有公开模型 {model}。
    fix: 所有者在魔搭上的名字可能不同，请到 modelscope.cn 核对。
publish_failed:
  private:
    message: '{repo} 已存在且是私有的，而本次上传应为公开，因此未发送任何内容。'
    fix: 请在模型库的仓库设置中将它设为公开（以前上传的内容也会随之公开），或换一个名称。
    button: 私有上传
  system:
    message: 该模型训练时使用了系统提示词，公开上传会让所有人看到它：“{system}”。尚未发送任何内容。
    fix: 可以一并发布（--system-prompt include），也可以不附带（--system-prompt omit）。没有它，模型的回答会变差。
    button: 一并发布
  system_inside:
    message: GGUF 文件和参照中的系统提示词无法去掉：“{system}”。尚未发送任何内容。
    fix: 可以一并发布（--system-prompt include），或改为发布合并后的模型且不附带参照。
    button: 一并发布
  occupied:
    message: '{repo} 中有不是 Tuneproof 上传的文件，本次上传会替换或删除它们：{files}。未发送任何内容。'
    fix: 请换一个名称，或替换它们（--replace）。
    button: 替换它们
  readme:
    message: 模型已上传。{repo} 的 README 保持不变，新的模型卡片在 {file} 中。
    fix: 请据此更新 README，或用模型卡片替换它（--replace）。
  public:
    message: '{repo} 已存在且是公开的，而本次上传应为私有，因此未发送任何内容。'
    fix: 请换一个名称，或公开发布。
    button: 公开发布
  token:
    message: 模型库不允许写入 {repo}。
    fix: 请在“设置”中填写有写权限的令牌（或设置 HF_TOKEN），并核对所有者名称。
  other_app:
    message: Space {repo} 中已有另一个应用，因此未发送任何内容。
    fix: 请换一个名称，或先删除它的文件。
  refused:
    message: 模型库拒绝了 {repo}：{cause}
    fix: 请在模型库中检查账户的套餐和存储空间。
  network:
    message: 上传到 {repo} 失败（{cause}）。
    fix: 请检查网络后点“继续”。
disk_full:
  any:
    message: 磁盘已满。
    fix: 请清理空间后继续。
  ahead:
    message: 此任务需要 {needed:.1f} GB，而 {path} 只剩 {free:.1f} GB。
    fix: 请清理空间后继续。
  low:
    message: '{path} 只剩 {free:.1f} GB，而一个 7B 模型加上合并结果约占 30 GB。'
    fix: 请在“模型”页释放空间，或把 TUNEPROOF_HOME 设到更大的磁盘。
