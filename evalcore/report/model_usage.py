"""The part of a model card that says how to use the model without evalcore. The tests run its code."""

import json
from pathlib import Path

from evalcore.data.kind import kind_of
from evalcore.report.escape import markdown
from evalcore.runs.checkpoint import is_adapter_folder
from evalcore.runs.input_format import InputFormat
from evalcore.runs.spec import RunSpec

_TORCH_TYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def usage_section(spec: RunSpec, usage: InputFormat, folder: Path) -> str:
    if spec.training.probe:
        return (
            "It is the unchanged model, with a linear layer in `probe.safetensors`. That reads the states of layer "
            f"{spec.training.probe.layer}, with {spec.training.probe.pooling} pooling"
            f"{' and the modules of sentence-transformers' if spec.training.probe.modules else ''}."
            f"{_prefix(usage)}{_threshold(usage)}"
        )
    if not spec.run_type.uses_transformer:
        files = "`tfidf.json` has its n-grams, and `model.safetensors` the rest."
        return f"It is not a transformers model: {files}{_threshold(usage)}"
    config = json.loads((folder / "config.json").read_bytes())
    how = _with_peft(spec, usage, config) if is_adapter_folder(folder) else _with_transformers(usage, config)
    return how + ("" if "custom_pipelines" in config else _prefix(usage)) + _threshold(usage)


def _prefix(usage: InputFormat) -> str:
    quoted = markdown(json.dumps(usage.prefix, ensure_ascii=False))
    return f"\n\nPut {quoted} before each text, as `evalcore predict` does." if usage.prefix else ""


def _threshold(usage: InputFormat) -> str:
    if not usage.threshold:
        return ""
    task = usage.task
    what = f"The class {markdown(task.spelt_labels[task.positive_class])}" if kind_of(task).has_one_class else "A label"
    text = f"\n\n{what} applies above a probability of {usage.threshold:.6g}, which `evalcore predict` follows."
    if usage.is_threshold_in_bias:
        text += " The threshold is in the model's bias, so other programs show it as a probability of 0.5."
    return text


def _auto_class(usage: InputFormat, config: dict) -> str:
    if config.get("has_score_head"):
        return "AutoModelForSequenceClassification"
    return "AutoModelForTokenClassification" if config.get("logit_pooling") else kind_of(usage.task).auto_class


def _with_transformers(usage: InputFormat, config: dict) -> str:
    kind = kind_of(usage.task)
    if kind.auto_class != "AutoModelForSequenceClassification":
        return (
            f"Stock transformers loads it with `{_auto_class(usage, config)}` and `AutoTokenizer`. Cut inputs to "
            f"{usage.max_length} tokens. Options, and texts longer than that, need the layout that `evalcore predict` "
            "gives them."
        )
    options = ["truncation=True"]
    if kind.problem_type == "multi_label_classification":
        options.append("top_k=None")
    text = "Stock transformers gives the same predictions:"
    if "custom_pipelines" in config:
        options.append("trust_remote_code=True")
        text = "No stock class predicts as this model was trained to, so transformers needs the folder's `pipeline.py`:"
    example = '{"text": "A text.", "text_pair": "Another."}' if usage.is_pair else '"A text."'
    code = [
        "from transformers import pipeline",
        "",
        f'classifier = pipeline("text-classification", THIS_FOLDER, {", ".join(options)})',
        f"classifier([{example}])",
    ]
    return f"{text}\n\n{_python(code)}"


def _with_peft(spec: RunSpec, usage: InputFormat, config: dict) -> str:
    base = config["adapter_base"]
    auto_class = _auto_class(usage, config)
    dtype = _TORCH_TYPES[base["precision"]]
    options = ["adapter.base_model_name_or_path", "revision=adapter.revision", f'dtype="{dtype}"']
    options += ["id2label=config.id2label", "pad_token_id=config.pad_token_id", "ignore_mismatched_sizes=True"]
    if base["quantize"]:
        head = 'llm_int8_skip_modules=[*adapter.modules_to_save, "pooler"]'
        four_bits = 'load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True'
        options.append(
            f"quantization_config=transformers.BitsAndBytesConfig(\n        {four_bits},\n"
            f'        bnb_4bit_compute_dtype="{dtype}", {head},\n    )'
        )
    code = [
        "import peft",
        "import transformers",
        "",
        "adapter = peft.PeftConfig.from_pretrained(THIS_FOLDER)",
        "config = transformers.AutoConfig.from_pretrained(THIS_FOLDER)",
        "tokenizer = transformers.AutoTokenizer.from_pretrained(THIS_FOLDER)",
        f"base = transformers.{auto_class}.from_pretrained(",
        *(f"    {option}," for option in options),
        ")",
    ]
    if config.get("has_score_head"):
        code.append("base.resize_token_embeddings(config.vocab_size, mean_resizing=False)")
    code.append('model = peft.PeftModel.from_pretrained(base, THIS_FOLDER, torch_device="cpu")')

    notes = [f"Cut inputs to {usage.max_length} tokens."]
    if config.get("both_orders"):
        notes.append("Read a pair in both orders, and add the logits.")
    pooling = config.get("logit_pooling")
    if pooling:
        whose = "the mean of its tokens'" if pooling == "mean" else f"its {pooling} token's"
        notes.append(f"A text's logits are {whose}.")
    if "logit_offsets" in config:
        notes.append("Add `config.logit_offsets` to the logits.")
    if base["precision"] != "fp32":
        notes.append("The run was scored in fp32, so in half precision a close prediction may differ.")
    return f"It is a LoRA adapter for {markdown(spec.model.source)}:\n\n{_python(code)}\n\n{' '.join(notes)}"


def _python(lines: list[str]) -> str:
    return "\n".join(["```python", *lines, "```"])
