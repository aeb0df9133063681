"""Elementwise operators of one operand. Those of 8 bits that have no entry here become tables."""

from codegen.lowering.pointwise import pointwise

pointwise("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "ELU", "GELU", "HARD_SWISH")
pointwise("LOGISTIC", "TANH", "EXP", "LOG", "SQRT", "RSQRT", "SQUARE", "SIN", "COS")
pointwise("ABS", "NEG", "SIGN", "CEIL", "FLOOR", "ROUND", "LOGICAL_NOT", "QUANTIZE", "DEQUANTIZE", "CAST")
