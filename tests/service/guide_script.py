"""The calls of OpenAI's fine-tuning guide, in its order. It knows nothing of Tuneproof.

The client takes its URL and key from OPENAI_BASE_URL and OPENAI_API_KEY.
"""

import sys
import time

from openai import OpenAI

base_model, training_path, question = sys.argv[1:]
client = OpenAI()

with open(training_path, "rb") as rows:  # noqa: PTH123
    uploaded = client.files.create(file=rows, purpose="fine-tune")

job = client.fine_tuning.jobs.create(
    training_file=uploaded.id,
    model=base_model,
    suffix="tickets",
    method={
        "type": "supervised",
        "supervised": {"hyperparameters": {"n_epochs": 8, "batch_size": 8, "learning_rate_multiplier": 20}},
    },
)
while job.status not in ("succeeded", "failed", "cancelled"):
    time.sleep(0.5)
    job = client.fine_tuning.jobs.retrieve(job.id)
for event in client.fine_tuning.jobs.list_events(fine_tuning_job_id=job.id, limit=10).data:
    print(event.message, file=sys.stderr)

completion = client.chat.completions.create(
    model=job.fine_tuned_model, messages=[{"role": "user", "content": question}]
)
print(completion.choices[0].message.content)
print(client.responses.create(model=job.fine_tuned_model, input=question).output_text)
