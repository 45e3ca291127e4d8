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
    "evalcore.config.recipe_types:ImportedScores",
    "evalcore.config.recipe_types:ImportedPredictions",
    "evalcore.config.recipe_types:Linear",
    "evalcore.config.recipe_types:LinearProbe",
    "evalcore.config.recipe_types:Prompted",
    "evalcore.config.recipe_types:ZeroShot",
    "evalcore.config.recipe_types:ZeroShotGeometry",
    "evalcore.config.recipe_types:TrainedHead",
    "evalcore.config.recipe_types:GeometryOnly",
    "evalcore.config.recipe_types:FineTune",
)
"""A recipe or a result has the first type that matches it."""
