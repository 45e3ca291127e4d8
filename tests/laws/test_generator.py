"""The generator can draw everything that a study can say."""

from evalcore import registry
from evalcore.config.run_type import run_types
from evalcore.config.study import Study
from evalcore.config.training import Training
from evalcore.data.user.config import DatasetConfig
from tests import inline
from tests.laws import generator


def test_it_has_every_setting_field_and_kind():
    assert set(generator.SETTINGS) == {*Training.valid_names(), *generator.METHODS}
    assert {*generator.STUDY_FIELDS, *generator.ALWAYS_DRAWN} == set(Study.model_fields)
    dividing = {name for layout in generator.LAYOUTS.values() for name in layout}
    assert {*dividing, *generator.SAY_WHAT_A_FILE_MEANS} == set(DatasetConfig.model_fields)
    assert set(generator.KINDS) == set(registry.KINDS)


def test_it_has_every_type_of_recipe_and_each_survives_storage(world, new_workspace):
    assert set(generator.TYPES) == {run_type.tag for run_type in run_types()}
    for tag, (_, recipes) in generator.TYPES.items():
        study = generator.base_study("classification", recipes[:1]) | {"seeds": [1]}
        results = inline.run(new_workspace(), **world.fields(study))
        assert {(run.run_type.tag, run.result.run_type.tag) for run in results.runs} == {(tag, tag)}
