too_large:
  data:
    message: '{file} has {size:,} MB, and the limit is {limit:,} MB.'
    fix: Split it, and give the folder of its parts.
  unpacked:
    message: '{file} unpacks to more than {limit:,} MB, which is the limit for a file of its size.'
    fix: Unpack it yourself, or save it as CSV or JSONL.
  row:
    message: The row at line {line} of {file} has more than {limit:,} characters.
    fix: Split it, or look for a missing line break, quote or bracket.
  files:
    message: '{file} holds more than {limit:,} files.'
    fix: Give the data file itself.
  rows:
    message: "{file} has over {limit:,} rows, which is more than one job asks a teacher."
    fix: "Split the file, or set \"Rows\" (--rows)."
  sheet_rows:
    message: 'The table has {rows:,} rows, and a sheet holds {limit:,}.'
    fix: 'Save it as CSV, JSONL or Parquet.'
  sheet_cell:
    message: 'A cell of the column "{column}" has {characters:,} characters, and Excel holds {limit:,}.'
    fix: 'Save it as CSV, JSONL or Parquet.'
unreadable_data:
  system:
    message: '{file} can''t be opened: {cause}.'
    fix: Check its permissions.
  format:
    message: '{file} is a {format} file.'
    fix: Save it as Excel, CSV, JSON or plain text. From a PDF or .docx file, "tuneproof generate" makes questions.
    fix_on_page: 'Save it as Excel, CSV, JSON or plain text. From a PDF or .docx file, a teacher can make questions.'
  binary:
    message: '{file} is not text, Excel, Parquet, gzip or zip.'
    fix: Save it as Excel, CSV, JSON or plain text.
  encoding:
    message: Line {line} of {file} has bytes that are not {encoding}, as the rest is.
    fix: Mend that line, or save the file as UTF-8.
  json:
    message: '{file} is not valid JSON at line {line} ({cause}).'
    fix: Mend that line.
  cut:
    message: '{file} ends after the row at line {line}, without its closing bracket.'
    fix: It may have been cut short; export it again.
  columns:
    message: '{file} has one text in each row, and no answers.'
    fix: Let a teacher model write them ("tuneproof generate"), or add a column with each one's label or answer. Or tick
      "Raw text" (--raw-text) to learn the texts themselves.
    fix_on_page: 'Let a teacher write them, below, or add a column with each one''s label or answer. Or learn the texts themselves, as raw text (--raw-text).'
  repeated:
    message: Line {line} of {file} names two columns "{column}".
    fix: Rename one.
  damaged:
    message: '{file} is cut short, damaged or locked ({cause}).'
    fix: Copy or save it again, without a password.
  workbook:
    message: '{file} can''t be read as a workbook ({cause}).'
    fix: Save it again as .xlsx or CSV, without a password.
  document:
    message: "{file} can't be read as a document ({cause})."
    fix: "If it has a password, remove that. Or open it, and save it again."
  changed:
    message: '{file} was changed while its rows were being answered.'
    fix: 'Resume the job. It asks only about the rows that are new.'
no_rows:
  race:
    message: '{file} has too few different questions to set some aside for choosing between candidates.'
    fix: Add rows, or train without a sweep and a time budget.
  empty:
    message: '{file} has no rows.'
    fix: Add questions and answers to it.
  all_bad:
    message: 'None of the {total:,} rows of {file} can be used. The first: {first}'
    fix: Mend the file, or name the right columns.
  no_files:
    message: '{file} holds no data file.'
    fix: Put a table, JSON or text file in it.
  one_sided:
    message: KTO needs good and bad answers, and {file} has only one kind.
    fix: Add a "label" column of true and false, or a "rejected" column.
  answered:
    message: '{file} has another answer to this question already, and keeps it: {answer}'
    fix: To replace it, write the better reply and save that.
  no_reply:
    message: There is nothing to save yet.
    fix: Get a reply first, and write the better one.
  review_gone:
    message: This run's copy of its rows has been deleted.
    fix: Train again to get a new list.
  nothing_decided:
    message: No row was changed or dropped, so the data is as it was.
    fix: Edit an answer, take the model's, or drop a row.
  teacher:
    message: "None of the teacher's replies can be trained on. The first: {first}"
  no_text:
    message: "There is no text in: {files}"
    fix: "A scanned document holds only pictures. Run it through OCR first."
  no_requests:
    message: The log has no request to {name} that is still to be reviewed.
  all_dropped:
    message: Every reviewed request was dropped, so there is nothing to train on.
  no_prediction:
    message: 'No row got a prediction. The first: {first}'
  nothing_confirmed:
    message: 'No row was corrected or marked as right.'
ambiguous_columns:
  ask:
    message: 'It is not clear which columns of {file} hold the question and the answer. It has: {columns}.'
    fix: Choose them (--prompt-column and --answer-column).
  numbered:
    message: '{file} seems to have no header, and it is not clear which of the columns {columns} hold the question and the
      answer. Its first row is: {first_row}'
    fix: Choose them by number (--prompt-column and --answer-column), or say that the first row is a header (--header yes).
  layout:
    message: 'The layout of {file} is not known. It has: {columns}. Read as conversations, it fails: {first}'
    fix: Choose the question and the answer (--prompt-column and --answer-column).
  template:
    message: 'The template for the question names no column of {file}. It has: {columns}.'
    fix: Put a column's name in braces.
  absent:
    message: '{file} has no column "{column}".'
    fix: 'It has: {columns}.'
  text:
    message: 'It is not clear which column of {file} holds the text. It has: {columns}.'
    fix: Choose it as the question column (--prompt-column).
  question:
    message: "It is not clear which column of {file} the model is to be asked: {columns}."
    fix: "Choose the question column under \"Columns\" (--prompt-column), or build it from several (--prompt-template)."
  trained:
    message: 'The model was trained with the column "{column}", which {file} lacks. It has: {columns}.'
    fix: 'Add or rename that column, or say which to use in its place.'
ambiguous_part:
  ask:
    message: 'It is not clear which part of {file} to read. It has: {parts}.'
    fix: Choose one (--data-part).
  sheets:
    message: 'It is not clear which sheets of {file} to read. It has: {parts}.'
    fix: Choose one or several (--data-part A/B).
bad_row:
  total:
    message: 'Left out of {file}: {count:,}. Rows that remain: {left:,}.'
  many:
    message: '{count:,} of the {total:,} rows of {file} can''t be used. The first: {first}'
    fix: Mend the file, or go on without them (--skip-bad-rows).
    button: Start without them
  no_question:
    message: Line {line} of {file} has no question (column "{column}" is empty).
  no_answer:
    message: Line {line} of {file} has no answer (column "{column}" is empty).
  cells:
    message: Line {line} of {file} has {found} cells for {expected} columns; a cell with a separator in it needs quotes.
  quote:
    message: Line {line} of {file} opens a quote that is never closed.
  json:
    message: Line {line} of {file} is not valid JSON ({cause}).
  repeated_key:
    message: Line {line} of {file} has two values for "{name}", so it is not clear which is meant.
  not_object:
    message: Line {line} of {file} is not a JSON object.
  not_message:
    message: Line {line} of {file} has a message that is not an object.
  nested:
    message: Line {line} of {file} has a malformed "{column}".
  role:
    message: Line {line} of {file} has the unknown role "{role}".
  no_turn:
    message: Line {line} of {file} has no answer from the assistant.
  no_user:
    message: Line {line} of {file} has no message from the user.
  empty_message:
    message: Message {number} at line {line} of {file} is empty.
  media:
    message: Line {line} of {file} has sound or video, which can't be trained.
  surrogate:
    message: Line {line} of {file} has half of a Unicode character.
  template:
    message: The model's chat template refuses line {line} of {file} ({cause}).
  tools:
    message: Line {line} of {file} calls a tool, which this model's chat template can't write.
    fix: Choose a model that can call tools.
  untrained:
    message: Line {line} of {file} marks all its answers as not to be learned.
  too_long:
    message: The question at line {line} of {file} fills the limit of {limit:,} tokens, which leaves no answer.
  system:
    message: The model's chat template leaves out the system prompt of line {line} of {file}.
  encoding:
    message: Line {line} of {file} has bytes that are not in the encoding of the rest.
  no_text:
    message: Line {line} of {file} has no text (column "{column}" is empty).
  weight:
    message: Line {line} of {file} gives a message the weight {weight}; a weight is 0 or 1.
  image_marks:
    message: Line {line} of {file} has {marks} <image> marks for {count} images.
  image_outside:
    message: Line {line} of {file} names the image {path}, which is outside the data's folder.
  image_missing:
    message: Line {line} of {file} names the image {path}, which is not in the data's folder or archive.
  no_vision:
    message: Line {line} of {file} has an image, and this model takes none.
    fix: Choose a vision model. Some need "./run.sh install vision".
  prefill:
    message: The prompt in line {line} of {file} ends with the start of the answer (a prefill). Only whole answers can be learned.
    fix: Move that start from the prompt into the answer.
  mixed_loss:
    message: In line {line} of {file}, one part of an answer is marked to be learned and another is not. An answer's text and its calls are learned together.
    fix: Mark them alike, or delete the part that is not to be learned.
  image_place:
    message: Line {line} of {file} has an image in an answer or a system prompt. Only questions can have images.
  image_unreadable:
    message: 'An image on line {line} of {file} can''t be read: {cause}.'
  image_large:
    message: An image on line {line} of {file} has over {megabytes} MB or {pixels} million pixels.
  image_cut:
    message: Line {line} of {file} takes {tokens:,} tokens with its images, and the limit is {limit:,}.
  no_pair:
    message: Line {line} of {file} is no preference. DPO needs a "rejected" answer beside the better one, and KTO a question
      with an answer.
  same_pair:
    message: The two answers on line {line} of {file} are the same.
  part:
    message: Line {line} of {file} has a content part of the type "{type}", which can't be trained.
  misplaced:
    message: Line {line} of {file} has a tool call, a result or reasoning within a message of the role "{role}".
  attachment:
    message: The chat at line {line} of {file} has an attachment, such as an image, which can't be read from the export.
  unlabelled:
    message: The task at line {line} of {file} has no annotation yet.
  choice:
    message: The answer at line {line} of {file} is {answer}, which is not the number of one of its {count} choices.
  parallel_calls:
    message: Line {line} of {file} calls several tools at once, and this model's chat template writes only one of them.
  unscored:
    message: 'Rows that end in a bad answer were not scored: {count:,}.'
  edited:
    message: The new answer for line {line} of {file} is empty, or has a tool call whose arguments are no JSON object.
    fix: Correct it, or drop the row. Your other decisions are still in the table.
  refused:
    message: "The teacher refused line {line} of {file}: {cause}"
  cut_reply:
    message: "The teacher's reply to line {line} of {file} was cut off."
    fix: "Raise \"Longest reply\" (--max-tokens), or ask for shorter answers."
  empty_reply:
    message: "The teacher's reply to line {line} of {file} is empty."
  no_label:
    message: "The teacher's reply to line {line} of {file} is none of the labels: {reply}"
  off_schema:
    message: "The teacher's reply to line {line} of {file} does not follow the schema: {cause}"
  unsupported:
    message: "Passage {line} of {file} does not support the teacher's answer to \"{question}\": {answer}"
  all_alike:
    message: "The teacher gave all {count:,} rows the same answer: {answer}"
    fix: "A model that is trained on them would always give it. Try another instruction, or a larger teacher."
  no_text_prompt:
    message: "Line {line} of {file} has an image or is raw text, and a reward needs a prompt in words."
  blank:
    message: 'Line {line} of {file} is empty.'
  header:
    message: 'Line {line} of {file} repeats the header.'
  model_refused:
    message: 'The model can''t take it: {cause}'
  beyond_context:
    message: 'It is longer than the model''s context of {context:,} tokens.'
  reply_cut:
    message: 'The reply had not ended after {limit:,} tokens (--max-tokens).'
  unanswered:
    message: 'Rows without a prediction: {count:,} of {total:,}. They keep their place, with the reason in the last column.'
  no_prediction:
    message: 'Line {line} of {file} has no prediction. {cause}'
row_too_long:
  context:
    message: 'Rows that are longer than the {limit:,} tokens of this model''s context: {count:,} of {total:,}. The longest
      has {longest:,}. Nothing was trained.'
    fix: Choose a model with a longer context, or shorten them. Or cut them (--max-length {limit}), which loses the ends of
      their answers, and any row whose question alone is too long.
    button: Cut them
  cut:
    message: 'Rows longer than {limit:,} tokens, whose answers lose their ends: {count:,}.'
    fix: The longest has {longest:,}. Raise the length limit if the model's context allows.
  unasked:
    message: 'Rows whose question does not fit the model''s context, which count as wrong: {count:,}.'
  images:
    message: 'Rows left out because the limit of {limit:,} tokens would cut an image: {count:,}.'
    fix: Raise the limit to {longest:,}, or tick "Whole images".
  all_images:
    message: The limit of {limit:,} tokens would cut every row's images.
    fix: Raise it to {longest:,}, or tick "Whole images".
    button: Train with a higher limit
  cut_replies:
    message: '{count:,} of the {total:,} replies of {model} were cut at their limit, and are scored as they stand.'
    fix: If it needs more room, to think for example, raise "Longest reply" (--max-tokens).
  teacher:
    message: "Some rows are longer than the {limit:,} tokens that the teacher {teacher} can read."
    fix: "Cut them there (--max-length)."
    button: "Cut them"
no_trainable_tokens:
  cut:
    message: The limit of {limit:,} tokens cuts off every answer, so nothing would be learned.
    fix: Raise it to {longest:,}, if the model's context allows.
    button: Train with a higher limit
  rows:
    message: 'No row can be trained with this model. The first: {first}'
    fix: Mend the rows, or choose another model.
special_token:
  any:
    message: 'Rows that spell out one of the model''s control tokens: {count:,}. The first is line {line} of {file}, with
      {token}.'
    fix: The model reads it as that token, not as text. Remove it unless you mean that.
held_out_overlap:
  any:
    message: '{count:,} of the {total:,} held-out rows ask what a training row asks.'
    fix: They are left out of the held-out loss and score, which they would flatter.
  scored:
    message: '{count:,} of the {total:,} rows ask what one of the models was trained on.'
    fix: They are scored apart. The main figures are of the other rows, if there are any.
  gate:
    message: Only the new version was trained on {count:,} of the gate's {total:,} rows, so those were left out.
    fix: Keep the gate's rows out of the training data.
unused_preferences:
  any:
    message: 'Rows with a worse answer too, which this training ignores: {count:,}.'
    fix: To learn from both, set "Learn from" to DPO.
unused_data:
  fields:
    message: 'Not used from {file}: {fields}.'
    fix: If the model should learn from one of them, choose it under "Columns" (such as --answer-column or --prompt-template).
  trailing:
    message: 'Rows that go on after their last answer, which is where they are cut: {count:,}. Line {line} of {file} loses:
      {example}'
  other_answers:
    message: 'Rows with several different answers, of which only the first is learned: {count:,}. Line {line} of {file} also
      has: {example}'
  other_prompt:
    message: 'Rows whose worse answer is not used, because it does not answer the same conversation: {count:,}. Line {line}
      of {file} differs in: {example}'
  branches:
    message: 'Chats with edited questions or other replies, which are not used: {count:,}. Line {line} of {file} has: {example}'
  workings:
    message: 'Chats with messages that ChatGPT did not show, such as its use of tools, which are not used: {count:,}. Line
      {line} of {file} has: {example}'
    fix: The answers may rest on them. Remove such chats if the model should not answer without.
  tool_tags:
    message: 'Rows whose system prompt explains the tags of tool calls, which the model''s own template does in its place:
      {count:,}. Line {line} of {file} loses: {example}'
    fix: To learn the tags as plain text, turn the tools off (--tools-column none).
  formulas:
    message: 'Formulas in {file} that have no saved result, and read as empty: {count:,}. The first is in {example}.'
    fix: Open the file in Excel and save it.
  template_beside_call:
    message: 'Rows in which this model''s template leaves out the text beside a tool call: {count:,}. The first is line {line} of {file}.'
    fix: Choose another model if that matters.
  template_results:
    message: 'Rows in which this model''s template leaves out a tool''s result: {count:,}. The first is line {line} of {file}.'
    fix: Choose another model if that matters.
  template_tools:
    message: 'Rows in which this model''s template leaves out the tools'' definitions: {count:,}. The first is line {line} of {file}.'
    fix: Choose another model if that matters.
  template_arguments:
    message: 'Rows in which this model''s template leaves out an argument of a tool call: {count:,}. The first is line {line} of {file}.'
    fix: Choose another model if that matters.
  template_indent:
    message: 'Rows in which this model''s template trims the white space before the answer''s first line: {count:,}. The first is line {line} of {file}.'
    fix: If that indentation matters, choose another model, or tick "Plain template".
  sheets:
    message: 'Sheets of {file} that were not read, as they have no table: {example}'
    fix: To read one of them instead, name it (--data-part).
  template_text:
    message: 'Rows in which this model''s template leaves out a message, or a part of one: {count:,}. The first is line {line} of {file}.'
    fix: Look at the preview. Choose another model, or tick "Plain template".
  kept_answers:
    message: "Rows of {file} that have an answer already: {count:,}. They keep it, and the teacher is not asked about them."
  own_answers:
    message: "Rows of {file} that have an answer already: {count:,}. The teacher's takes its place in the new file."
    fix: "To train on your own too, add your file under \"More data\" (--mix)."
guessed_reading:
  columns:
    message: 'It is a guess that "{prompt}" is the question of {file}, and "{answer}" the answer. The first row is: {first_row}'
    fix: If that is wrong, choose them under "Columns" (--prompt-column and --answer-column). If the file has no header, say so
      (--header no). If it has no answers, it can't teach a model, but a trained one can be run over it.
  numbered:
    message: It is a guess that column {prompt} of {file} is the question, and column {answer} the answer.
    fix: If that is wrong, choose them under "Columns" (--prompt-column and --answer-column).
  no_header:
    message: '{file} seems to have no header, so line {line} is its first row: {example}'
    fix: If that line names the columns, say so under "Columns" (--header yes).
  first_choice:
    message: The answers of {file} are numbers of choices. It is a guess that the first choice is number {number}.
    fix: If that is wrong, set it under "Columns" (--first-choice).
  after_tools:
    message: 'Rows whose worse answer is set against the last answer, after the tools'' results, and not against the first call: {count:,}. The first is line {line} of {file}.'
    fix: To set it against the call, as ms-swift does, end the conversation with that call.
  transcript:
    message: 'The texts of {file} are read as conversations, and only the assistant''s turns are learned. The first is: {first_row}'
    fix: To learn every token, tick "Raw text" (--raw-text).
  json:
    message: 'Rows with an object or a list where text is expected, which is read as JSON text: {count:,}. Line {line} of
      {file} has: {example}'
    fix: If only a part of it is meant, choose that part under "Columns" by its path, such as question.text.
  system:
    message: 'The column "{column}" of {file} is taken as the system prompt because of its name. Its first value is: {example}'
    fix: If it is something else, turn it off under "Columns" ({flag} none).
  context:
    message: 'The column "{column}" of {file} is taken as the question''s context because of its name. Its first value is: {example}'
    fix: If it is something else, turn it off under "Columns" ({flag} none).
  reasoning:
    message: 'The column "{column}" of {file} is taken as reasoning because of its name. Its first value is: {example}'
    fix: If it is something else, turn it off under "Columns" ({flag} none).
  rejected:
    message: 'The column "{column}" of {file} is taken as a worse answer because of its name. Its first value is: {example}'
    fix: If it is something else, turn it off under "Columns" ({flag} none).
  renamed:
    message: 'The model was trained with the column "{column}", which {file} lacks. Another was taken in its place.'
    fix: 'Check that it is the right one.'
