"""The built-in kinds, methods and types of run. Adding one takes a line here."""

KINDS = {
    "classification": "evalcore.kinds.classification:Classification",
    "regression": "evalcore.kinds.regression:Regression",
    "span": "evalcore.kinds.span:Span",
    "choice": "evalcore.kinds.choice:Choice",
    "multilabel": "evalcore.kinds.multilabel:MultiLabel",
    "tagging": "evalcore.kinds.tagging:Tagging",
}
"""Ordered from general to specific. If several kinds recognise a file, the last one wins."""
METHODS = {
    "istar": "evalcore.methods.istar:IStar",
    "cosreg": "evalcore.methods.cosreg:CosReg",
    "aux_lm": "evalcore.methods.aux_lm:AuxiliaryLM",
    "lora": "evalcore.methods.lora:LoRA",
}
RUN_TYPES = (
    "evalcore.runners.imported:ImportedScores",
    "evalcore.runners.imported:ImportedPredictions",
    "evalcore.runners.linear:Linear",
    "evalcore.runners.probe:LinearProbe",
    "evalcore.runners.prompted:Prompted",
    "evalcore.runners.prompted:ZeroShot",
    "evalcore.runners.prompted:ZeroShotGeometry",
    "evalcore.runners.evaluate_only:TrainedHead",
    "evalcore.runners.evaluate_only:GeometryOnly",
    "evalcore.runners.fine_tune:FineTune",
)
"""A recipe or a result has the first type that matches it."""
