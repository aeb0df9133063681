"""The passes between a source module and the back end: fold, partition, then each target's own."""

from collections.abc import Callable
from functools import wraps

from codegen.graph import Function, Module
from codegen.passes.cancel_transposes import cancel_transposes
from codegen.passes.context import Context
from codegen.passes.drop_spare_functions import drop_spare_functions
from codegen.passes.expand_padding import expand_padding
from codegen.passes.expand_scalars import expand_scalars
from codegen.passes.fold_and_infer import fold_and_infer
from codegen.passes.fuse_activations import fuse_activations
from codegen.passes.fuse_offsets import fuse_offsets
from codegen.passes.fuse_padding import fuse_padding
from codegen.passes.inline_values import inline_values
from codegen.passes.join_pieces import join_pieces
from codegen.passes.pad_before_transposing import pad_before_transposing
from codegen.passes.partition import partition
from codegen.passes.promote_variables import promote_variables
from codegen.passes.replace_custom_operators import replace_custom_operators
from codegen.passes.select_channels import select_channels
from codegen.passes.speed_up_sums import speed_up_sums
from codegen.passes.split_assemblies import split_assemblies
from codegen.passes.translate_tosa import translate_tosa

Pass = Callable[[Module, Context], object]


def for_any_description(rewrite: Callable[[Module], object]) -> Pass:
    return wraps(rewrite)(lambda module, context: rewrite(module))


def on_npu(rewrite: Callable[[Function, Context], None]) -> Pass:
    @wraps(rewrite)
    def run(module: Module, context: Context) -> None:
        for function in module.targeting("npu"):
            rewrite(function, context)

    return run


PIPELINE: list[Pass] = [
    drop_spare_functions,
    fold_and_infer,
    for_any_description(replace_custom_operators),
    for_any_description(cancel_transposes),
    promote_variables,
    partition,
    on_npu(inline_values),
    on_npu(select_channels),
    on_npu(fuse_activations),
    on_npu(speed_up_sums),
    on_npu(pad_before_transposing),
    on_npu(fuse_padding),
    on_npu(fuse_offsets),
    on_npu(expand_padding),
    on_npu(join_pieces),
    on_npu(split_assemblies),
    expand_scalars,
    translate_tosa,
]
