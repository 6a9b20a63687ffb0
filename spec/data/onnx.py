"""Writes spec/data/onnx.lua: small models, with the results that ONNX Runtime gives for them.

    python -P spec/data/onnx.py >spec/data/onnx.lua

A case is a name, an opset, its inputs and its nodes, in ONNX's text form. Every value whose name
begins with y is an output. A size that is a letter is known only at run time.
"""

import re

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

SIZES = {"n": 2, "h": 5, "w": 4, "t": 3}
X, IMAGE, TIME = "float[n,3,4] x", "float[n,2,h,w] x", "float[t,n,2] x"


def each(template, names):
    return "\n".join(template.replace("@", name) for name in names.split())


# fmt: off
CASES = [
    ("functions of one float", 22, "float[w] x", "u = Sigmoid(x) v = Cosh(x) y0 = Acosh(v) y1 = Log(u) y2 = Sqrt(u)\n"
     + each("y@ = @(u)", "Acos Asin Atanh") + "\n" + each("y@ = @(x)", """Abs Asinh Atan Ceil Cos Elu Erf Exp Floor
     Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sign Sin Sinh
     Softplus Softsign Tan Tanh ThresholdedRelu Celu""")),
    ("functions of two floats", 22, "float[n,3] a, float[3] b", "y0 = Mod<fmod=1>(a, b) e = Abs(a) y1 = Pow(e, b) "
     + each("y@ = @(a, b)", "Add Sub Mul Div Max Min Sum Mean PRelu Less Greater LessOrEqual GreaterOrEqual Equal")),
    ("integer arithmetic", 22, "int64[4] a = {-7,7,-7,6}, int64[4] b = {2,-2,-2,3}, uint8[2] u = {129,6}, uint8[2] s = {1,2}",
     """y0 = Mod<fmod=1>(a, b) e = Abs(b) y1 = Pow(a, e) p = Less(a, b) q = Not(p) y2 = Where(p, a, b) y3 = BitwiseNot(a)
     y4 = BitShift<direction="LEFT">(u, s) y5 = BitShift<direction="RIGHT">(u, s) y6 = CastLike(a, u) """
     + each("y@ = @(a, b)", "Div Mod BitwiseAnd BitwiseOr BitwiseXor") + " " + each("y@ = @(p, q)", "And Or Xor")),
    ("ops as opset 9 means them", 9, X + ", float[3] scales := {1,2,1.5}", """y0 = Softmax(x) y1 = LogSoftmax<axis=0>(x) y2 = Hardmax(x)
     y3 = Clip<min=-0.5>(x) y4 = Pad<pads=[0,1,0,0,0,2], value=7.0>(x) u = Unsqueeze<axes=[0,3]>(x) y5 = Squeeze<axes=[3]>(u)
     y6 = Slice<starts=[1], ends=[-1], axes=[2]>(x) y7, y8 = Split<axis=1, split=[1,2]>(x) y9, y10 = TopK<k=2>(x)
     y11 = ReduceSum<axes=[1]>(x) y12 = Upsample(x, scales) y13 = Dropout(x)"""),
    ("ops as opset 13 means them", 13, X + ", float top := {0.5}, int64[6] pads := {0,1,-1,0,0,2}, int64[2] axes := {0,-2}",
     """y0 = Softmax(x) y1 = LogSoftmax<axis=0>(x) y2 = Hardmax<axis=1>(x) y3 = Clip(x, "", top) y4 = Pad(x, pads, top)
     y5 = Unsqueeze(x, axes) y6 = Squeeze(y5, axes) y7 = ReduceSum(x, axes) y8 = ReduceMean<axes=[1]>(x)"""),
    ("reductions", 18, X + ", int64[2] axes := {0,-1}, int64 along := {1}", "e = Exp(x) y0 = ArgMax<axis=1>(x) "
     "y1 = ArgMin<axis=2, keepdims=0, select_last_index=1>(x) y2 = CumSum<exclusive=1, reverse=1>(x, along) "
     "y3 = ReduceSum<noop_with_empty_axes=1>(x) y4 = ReduceMax<keepdims=0>(x) "
     + each("y@ = Reduce@(e, axes)", "Sum Prod Max Min Mean L1 L2 SumSquare LogSum LogSumExp")),
    ("axes, shapes and ranges that are fed", 19, X + """, int64[1] axes = {-2}, int64[3] shape = {0,-1,2}, int64 along = {2},
     int64[1] from = {-1}, int64[1] to = {-9}, int64[1] step = {-2}, int64[2] pads = {2,-1}, int64[1] k = {2}, int64[3] times = {1,2,1}""",
     """y0 = ReduceMax<keepdims=0>(x, axes) y1 = ReduceMean(x, axes) y2 = Reshape(x, shape) y3 = Unsqueeze(x, axes)
     y4 = Squeeze(y1, axes) y5 = Slice(x, from, to, axes, step) y6 = Pad(x, pads, "", axes) y7 = CumSum(x, along)
     y8, y9 = TopK<largest=0>(x, k) y10 = Tile(x, times) y11 = Expand(y1, times) y12 = ConstantOfShape(times)
     y13 = CenterCropPad<axes=[2]>(x, k) y14 = Trilu(x, along)"""),
    ("arithmetic on shapes", 17, "float[n,t,4] x, int64 zero := {0}, int64 one := {1}, int64[1] first := {0}, int64[1] two := {2}, int64[1] open := {-1}",
     """s = Shape(x) n = Gather(s, zero) t = Gather(s, one) rows = Mul(n, t) r = Unsqueeze(rows, first) last = Shape<start=-1>(x)
     half = Div(last, two) shape = Concat<axis=0>(r, open, half) y0 = Reshape(x, shape) y1 = Range(zero, t, one)
     outer = Slice(s, first, two) same = Equal(outer, open) kept = Where(same, two, outer) y2 = Expand(y1, kept)
     y3 = Size(x) y4 = Cast<to=1>(s) y5 = ReduceProd(s) y6 = Sub(first, s) y7 = Flatten<axis=2>(x) y8 = Transpose(x)"""),
    ("padding and blocks", 19, "float[1,4,2,2] x, int64[8] pads := {0,0,1,0,0,0,1,1}", each('y@ = Pad<mode="@">(x, pads)', "edge reflect wrap")
     + each(' y@ = DepthToSpace<blocksize=2, mode="@">(x)', "DCR CRD") + " y0 = SpaceToDepth<blocksize=2>(x) tall = Concat<axis=2>(x, x, x, x) y1, y2, y3 = Split<axis=2, num_outputs=3>(tall)"),
    ("indexing", 18, "float[t,4] x, int64[2,2] at = {0,-1,0,1}, float[2,2] u, float[2] v, int64 last := {-1}, bool[3] keep = {1,0,1}, int64[3] lengths = {4,1,2}",
     """y0 = Gather<axis=1>(x, at) y1 = Gather(x, last) y2 = GatherElements(x, at) y3 = GatherND(x, at) y4 = ScatterND(x, at, v)
     y5 = ScatterElements<axis=1>(x, at, u) y6 = Compress<axis=0>(x, keep) y7 = NonZero(at) depth = Constant<value_int=3>()
     y8 = OneHot<axis=1>(at, depth, v) y9 = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths) y10 = EyeLike<k=1>(x) """
     + each('y@ = ScatterElements<reduction="@">(x, at, u)', "add mul max min")),
    ("selection", 18, "int64[4,2] x = {2,1,1,3,2,1,1,0}, float[1,3,4] boxes = {0,0,2,2,0,0,2,1.9,5,5,4,4}, float[1,2,3] scores, int64 most = {2}, float overlap = {0.5}",
     "y0, y1, y2, y3 = Unique<axis=0>(x) y4, y5, y6, y7 = Unique<sorted=0>(x) y8 = NonMaxSuppression(boxes, scores, most, overlap)"),
    ("products and losses", 18, "float[n,3] x, float[3,3] w, float[3] b, int64[2] labels = {2,0}",
     """y0 = Gemm<transB=1, alpha=0.5, beta=2.0>(x, w, b) y1 = MatMul(x, b) y2 = Einsum<equation="ij, kj -> ki">(x, w) y3 = Det(w)
     y4, y5 = SoftmaxCrossEntropyLoss(x, labels, b) y6 = NegativeLogLikelihoodLoss<ignore_index=0, reduction="none">(x, labels)"""),
    ("normalisation", 21, "float[n,2,2,3] x, float[2] a, float[2] b, float[3] g", """v = Exp(a) y0 = BatchNormalization(x, a, b, b, v)
     y1 = InstanceNormalization(x, a, b) y2 = GroupNormalization<num_groups=1>(x, a, b) y3 = LayerNormalization(x, g, g)
     y4, y5, y6 = LayerNormalization<axis=2>(x, g) y7 = LRN<size=3, alpha=0.5>(x) y8 = LpNormalization<p=1>(x)
     y9 = MeanVarianceNormalization(x)"""),
    ("convolutions", 22, IMAGE + ", float[2,1,2,3] w, float[2] b", """y0 = Conv<group=2, pads=[0,1,2,0], dilations=[2,1]>(x, w, b)
     y1 = Conv<group=2, auto_pad="SAME_LOWER", strides=[2,3]>(x, w) y2 = ConvTranspose<group=2, strides=[2,1], pads=[1,0,2,2], output_padding=[1,0]>(x, w, b)
     y3 = ConvTranspose<auto_pad="SAME_UPPER">(x, w)"""),
    ("convolutions over one axis and over three", 22, "float[n,2,w] a, float[2,2,2] u, float[1,2,t,2,3] c, float[2,1,2,2,2] v, float[1,4,4] columns, int64[2] image := {3,3}, int64[2] block := {2,2}",
     """y0 = Conv<pads=[1,1], strides=[2]>(a, u) y1 = ConvTranspose<strides=[2]>(a, u) y2 = Conv<group=2, pads=[1,0,0,0,1,0], strides=[2,1,1]>(c, v)
     y3 = ConvTranspose<group=2, strides=[2,1,1], pads=[1,1,1,0,1,1]>(c, v) y4 = Col2Im(columns, image, block)"""),
    ("pooling", 19, IMAGE, """y0 = MaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>(x) y1, y2 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
     m, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(y1) y3 = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(m, i)
     y4 = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)
     y5 = AveragePool<kernel_shape=[2,2], strides=[3,2], pads=[1,0,0,1], ceil_mode=1>(x) y6 = LpPool<kernel_shape=[3,2], strides=[2,2], auto_pad="SAME_UPPER">(x)
     y7 = MaxPool<kernel_shape=[2,2], dilations=[2,3]>(x) """
     + each("y@ = Global@Pool(x)", "Average Max Lp")),
    ("resizing", 19, "float[1,1,h,w] x, float[4] scales := {1,1,0.7,1.6}, int64[4] size = {1,1,3,6}, float[8] roi = {0,0,0.2,0.1,1,1,0.9,1.2}",
     each('y@ = Resize<mode="@">(x, "", scales)', "nearest linear cubic") + each(' y@ = Resize<mode="linear", coordinate_transformation_mode="@">(x, roi, "", size)',
     "align_corners asymmetric pytorch_half_pixel half_pixel_symmetric tf_crop_and_resize")
     + ' y0 = Resize<mode="linear", antialias=1>(x, "", "", size) y1 = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, "", scales)'
     + ' y2 = Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(x, "", "", size)'),
    ("sampling", 20, "float[1,2,h,w] x, float[1,2,3] theta, int64[4] size := {1,2,2,3}, float[2,4] regions = {0,0,3,4,1,0.5,2,2}, int64[2] of = {0,0}, float[1,2,4,3] w, float[1,24,2,2] shifts",
     """y0 = AffineGrid(theta, size) y1 = GridSample(x, y0) y2 = GridSample<mode="cubic", padding_mode="reflection", align_corners=1>(x, y0)
     y3 = GridSample<mode="nearest", padding_mode="border">(x, y0) y4 = RoiAlign<output_height=2>(x, regions, of) y5 = DeformConv(x, w, shifts)"""),
    ("recurrent layers", 22, TIME + ", int32[2] lengths = {3,2}, float[2,8,2] w, float[2,8,2] r, float[2,16] b, float[2,2,2] h, float[2,6] p, float[1,6,2] g, float[1,12] gb, float[1,2,2] u",
     """y0, y1, y2 = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, lengths, h, h, p) y3 = GRU<hidden_size=2, direction="reverse">(x, g, g, gb)
     "", y4 = GRU<hidden_size=2, linear_before_reset=1>(x, g, g, gb) y5 = RNN<hidden_size=2, activations=["LeakyRelu"], activation_alpha=[0.3], clip=1.0>(x, u, u)"""),
    ("quantised ops", 21, "float[1,1,3,3] x, float s = {0.05}, uint8 z = {120}, float[3] each = {0.1,0.02,0.3}",
     """y0 = QuantizeLinear(x, s, z) y1 = DequantizeLinear<axis=2>(y0, each) y2, y3, y4 = DynamicQuantizeLinear(x) y5 = MatMulInteger(y0, y2, z, y4)
     y6 = ConvInteger(y0, y2, z, y4) y7 = QLinearMatMul(y0, s, z, y2, y3, y4, s, z) y8 = QLinearConv<pads=[1,1,1,1]>(y0, s, z, y2, y3, y4, s, z)"""),
    ("signals", 20, "float[1,6,1] x, int64 size = {4}, int64 step = {2}, int64 rate = {16}, float low = {0}, float high = {8}",
     "y0 = DFT(x) y1 = DFT<inverse=1>(y0) y2 = DFT<onesided=1>(x, size) " + each("y@ = @Window(size)", "Hann Hamming Blackman")
     + " y3 = STFT(x, step, yHann) y4 = MelWeightMatrix(step, rate, rate, low, high)"),
    ("branches that give different shapes", 17, "float[3] x, bool yes = {1}, bool no = {0}", each("""y@ = If<
     then_branch = a () => (float[] p@) { p@ = Concat<axis=0>(x, x) }, else_branch = b () => (float[] q@) { q@ = Neg(x) }>(@)""", "yes no")),
    ("loops whose values grow", 17, "float[n] x, int64 most = {5}, bool go = {1}, int64 third := {2}", """empty = SequenceEmpty()
     y0, all, y1 = Loop<body = b (int64 i, bool c, float[] grown, seq(float[]) s) => (bool more, float[] longer, seq(float[]) s2, float[] out) {
       more = Less(i, third) longer = Concat<axis=0>(grown, x) s2 = SequenceInsert(s, longer) f = Cast<to=1>(i) out = Mul(x, f) }>(most, go, x, empty)
     y2 = ConcatFromSequence<axis=0>(all) y3 = SequenceLength(all) y4 = SequenceAt(all, third)"""),
    ("scans", 17, "float[2] start, float[2,t] x", """y0, y1 = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
     body = b (float[2] sum, float[2] item) => (float[2] next, float[2] out) { next = Add(sum, item) out = Mul(sum, item) }>(start, x)"""),
    ("sequences", 17, "float[h,2] x, int64 two := {2}, int64 last := {-1}", """parts = SplitToSequence(x, two) y0 = SequenceAt(parts, last)
     fewer = SequenceErase(parts) y1 = ConcatFromSequence<axis=1, new_axis=1>(fewer) pair = SequenceConstruct(x, y0)
     more = SequenceInsert(pair, x, last) y2 = ConcatFromSequence<axis=0>(more) columns = SplitToSequence<axis=1, keepdims=0>(x) y3 = SequenceAt(columns, last)"""),
    ("functions", 17, "float[n] x", """y0 = local.Twice<slope=0.5>(x) y1 = local.Twice(x) }
     <domain: "local", opset_import: ["" : 17]>
     Twice <slope: float = 0.25> (a) => (b) { c = LeakyRelu<alpha: float = @slope>(a) b = Add(c, c)"""),
]
# fmt: on

DECLARATION = re.compile(r"(\w+)(?:\[([\w,]*)\])? (\w+)(?: (:?=) \{([^}]*)\})?")
DTYPES = {"float": np.float32, "bool": np.bool_}


def build(opset, declarations, nodes, random):
    """`= {...}` gives an input its value, and `:= {...}` makes an initializer instead."""
    inputs, initializers, feed = [], [], {}
    for dtype, sizes, name, sign, numbers in DECLARATION.findall(declarations):
        shape = [SIZES.get(size) or int(size) for size in sizes.split(",") if size]
        data = np.array(numbers.split(","), float) if sign else random.normal(size=shape).round(2)
        data = data.reshape(shape).astype(DTYPES.get(dtype, dtype))
        if sign == ":=":
            initializers.append(numpy_helper.from_array(data, name))
        else:
            inputs.append(f"{dtype}[{sizes}] {name}" if sizes else f"{dtype} {name}")
            feed[name] = data
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = parser.parse_model(f"{header} g ({', '.join(inputs)}) => () {{ {nodes} }}")
    model.graph.initializer.extend(initializers)
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(names, feed)
    return model, feed, dict(zip(names, results))


def lua_bytes(data):
    plain = set(range(32, 127)) - set(b'"\\')
    escape = lambda i, byte: f"\\{byte:03}" if data[i + 1 : i + 2].isdigit() else f"\\{byte}"
    return '"' + "".join(chr(b) if b in plain else escape(i, b) for i, b in enumerate(data)) + '"'


def lua_tensor(array):
    dtype = "bool" if array.dtype == bool else f"{array.dtype.kind}{array.dtype.itemsize * 8}"
    numbers = ", ".join(f"{number:.7g}" for number in array.astype(float).flat)
    return f'{{ "{dtype}", {{ {", ".join(map(str, array.shape))} }}, {{ {numbers} }} }}'


def main():
    onnxruntime.set_default_logger_severity(4)
    print("-- Written by spec/data/onnx.py. A tensor is its dtype, its shape and its elements.")
    print("return {")
    for name, opset, declarations, nodes in CASES:
        model, feed, results = build(opset, declarations, nodes, np.random.default_rng(len(name)))
        print(f'  {{\n    name = "{name}",\n    model = {lua_bytes(model.SerializeToString())},')
        for field, tensors in ("feed", feed), ("results", results):
            print(f"    {field} = {{")
            for key, array in tensors.items():
                print(f'      ["{key}"] = {lua_tensor(array)},')
            print("    },")
        print("  },")
    print("}")


main()
