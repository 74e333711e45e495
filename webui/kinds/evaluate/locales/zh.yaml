ui:
  kind:
    eval: 评估
fields:
  eval:
    model:
      title: 模型
      help: 模型、适配器、部署，或以 /v1 结尾的网址。
    data:
      title: 数据
      help: 带答案的问题。默认使用训练时的留出数据。
    limit:
      title: 行数
      help: 只评估开头的这么多行。
    system:
      title: 系统提示词
      help: 默认使用训练时的系统提示词。
    base:
      title: 对比对象
      help: 默认是训练所用的基座模型。
    metric:
      title: 主要指标
      help: 默认按答案的形式选择。
    max_tokens:
      title: 回答长度上限
      help: 默认按每条标准答案的长度确定。
    judge_url:
      title: 评审模型网址
      help: 兼容 OpenAI 的接口。数据和回答会发送给它。
    judge_model:
      title: 评审模型名称
      help: 该网址有多个模型时必须填写。
    served_name:
      title: 接口中的名称
      help: 向网址请求的模型名。它有多个模型时必须填写。
    tasks:
      title: 公开基准
      help: lm-evaluation-harness 的任务名，用逗号分隔，例如 gsm8k,hellaswag。
    task_folder:
      title: 自定义任务
      help: 存放该工具任务文件的文件夹。这些文件可能会运行代码。
    teacher:
      title: 教师模型
      help: 与两者并列比较。默认是它所学习的教师模型，网址除外。填 none 表示不比较。
