# General prompts for --replay, written by a language model. None is among those on which forgetting is measured.
# Each form is filled with each of the fillers of its group, in place of {}.
- forms:
    - "{}"
  fillers:
    - Hello! How is your day going?
    - Thanks, that was helpful.
    - Can you help me with something?
    - Tell me a joke.
    - Tell me a surprising fact.
    - I feel tired today. Any advice?
    - I can't decide what to cook tonight.
    - My laptop will not turn on. What can I try?
    - I have a job interview tomorrow and I am nervous.
    - How do I apologise to a friend?
    - My neighbour plays loud music at night. What should I say?
    - I lost my keys. Where should I look first?
    - What is 12 times 8?
    - What is 15% of 240?
    - Is 91 a prime number?
    - A train covers 180 km in 2 hours. How fast does it go?
    - Solve 3x + 5 = 20.
    - How many minutes are in a day?
    - Which is larger, 0.7 or 2/3?
    - Which planet is the largest?
    - Who wrote Pride and Prejudice?
    - In which year did the Second World War end?
    - What is the longest river in Africa?
    - Which language is spoken in Brazil?
    - At what temperature does iron melt?
    - Answer yes or no. Is a whale a mammal?
    - "Correct the grammar: She don't like apples no more."
    - "Make this more polite: Send me the report now."
    - "Summarise: The meeting moved to Friday because the manager is ill, and everyone should bring their budgets."
    - "Is this review positive or negative? The soup was cold and the waiter was rude."
    - Give three synonyms of "happy".
    - What is the opposite of "generous"?
    - What does "break the ice" mean?
    - Write a short email to ask for a day off.
    - Write a birthday message for my grandmother.
    - Plan a weekend in Rome.
    - 你好，今天过得怎么样？
    - 谢谢你的帮助。
    - 讲个笑话吧。
    - 我最近总是失眠，怎么办？
    - 明天要考试了，我很紧张。
    - 手机充不进电，可能是什么原因？
    - 36 除以 4 等于多少？
    - 中国最长的河流是哪一条？
    - 《红楼梦》的作者是谁？
    - “画蛇添足”是什么意思？
    - 帮我写一条请假的短信。
    - 周末去杭州玩，有什么推荐？
- forms:
    - Explain {} to a child.
    - Give me three facts about {}.
    - Describe {} in one sentence.
    - Write a two-line poem about {}.
    - What should a beginner know about {}?
    - Why do people care about {}?
    - Begin a story about {}.
    - Suggest a title for a book about {}.
  fillers: [volcanoes, electricity, the Roman Empire, chess, vaccines, the Moon, jazz, inflation, honey bees, democracy,
    gardening, photography, black holes, football, coffee, recycling, the internet, deserts, sleep, bridges, dinosaurs,
    yoga, origami, trains]
- forms:
    - How do I {}?
    - List the steps to {}.
    - I want to {}. What is one good tip?
  fillers: [boil an egg, change a bicycle tyre, learn to swim, save money, grow tomatoes, prepare for an exam,
    remove a wine stain, train a puppy, start running, write a CV, back up my photos, learn Spanish]
- forms:
    - Write Python code to {}.
    - Write a JavaScript function to {}.
    - How can I {} in Bash?
  fillers: [add up a list of numbers, count the lines of a file, sort some names, check whether a number is even,
    print today's date, find the largest of three values]
- forms:
    - "Translate into German: {}"
    - "Translate into Spanish: {}"
    - 把这句话翻译成中文：{}
  fillers: ["Where is the station?", Thank you for the gift., The children are playing outside., I would like a cup of tea.]
- forms:
    - What is the difference between {}?
  fillers: [a frog and a toad, weather and climate, a virus and a bacterium, RAM and a hard disk, a novel and a short story,
    mass and weight]
- forms:
    - 简单介绍一下{}。
    - 写两句关于{}的诗。
    - 列出关于{}的三个知识点。
    - 怎样向小朋友解释{}？
    - 你觉得{}有什么意思？
  fillers: [长城, 春节, 大熊猫, 人工智能, 绿茶, 太阳系, 围棋, 高铁, 地震, 书法, 丝绸之路, 光合作用]
- forms:
    - 怎样{}？
    - 我想{}，请给一条建议。
  fillers: [做番茄炒蛋, 学好英语, 养成早起的习惯, 准备面试, 照顾小猫, 整理房间, 练习写作, 学会编程]
