"""One run as people script it today, with Trainer at its best: MODEL FOLDER SEED DEVICE PRECISION [EPOCHS].

The folder has train.parquet and validation.parquet.
"""

import sys
from typing import Any

import pandas as pd
import torch
import transformers
from scipy.stats import spearmanr


def best_arguments(folder: str, device: str, precision: str, batch_size: int, **more: Any) -> Any:
    """`auto` is mixed precision on a GPU. Trainer then also scores in it, where evalcore scores in fp32."""
    if precision == "auto" and device != "cpu":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return transformers.TrainingArguments(
        output_dir=folder,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=batch_size,
        learning_rate=2e-5,
        optim="adamw_torch_fused",
        use_cpu=device == "cpu",
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **more,
    )


def main(name: str, folder: str, seed: str, device: str, precision: str, epochs: str = "1") -> None:
    transformers.set_seed(int(seed))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    splits = {}
    for split in ("train", "validation"):
        rows = pd.read_parquet(f"{folder}/{split}.parquet")
        texts = [rows[column].tolist() for column in ("text", "text2") if column in rows]
        encoded = dict(tokenizer(*texts, truncation=True, max_length=128)) | {"labels": rows["label"].tolist()}
        splits[split] = pd.DataFrame(encoded).to_dict("records")
    is_score = rows["label"].dtype.kind == "f"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=1 if is_score else 2)
    arguments = best_arguments(folder, device, precision, 32, num_train_epochs=int(epochs), seed=int(seed))
    trainer = transformers.Trainer(model, arguments, train_dataset=splits["train"], processing_class=tokenizer)
    trainer.train()
    logits, labels, _ = trainer.predict(splits["validation"])
    print(spearmanr(logits[:, 0], labels)[0] if is_score else (logits.argmax(axis=1) == labels).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
