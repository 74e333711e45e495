start: "在 {device} 上自检，使用 {model} 结构的随机权重模型。"
step:
  train: 训练
  merge: 合并
  deploy: 部署
checked: "{step}检查：{verdict}。"
unchecked: "{step}：{status}，未能进行检查。"
figures: "微调保留率 {kept:.1%}，偏差 {drift:.2g}（{precision} 允许 {allowed:.2g}）。"
asked: "提问：{engine} 引擎回答了 {total} 个问题，其中 {right} 个与所教的一致。"
wrong: "提问 {asked!r}，回答是 {got!r}，而不是 {wanted!r}。"
passed: "自检通过：{device} 可以训练、合并并部署模型。"
failed: "{device} 上的自检未通过。请运行 tuneproof doctor 检查驱动和 torch。"
