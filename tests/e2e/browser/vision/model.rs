//! A tiny ONNX detector, written as protobuf. Its one box, a fifth of the picture each way, is centred on what is red.

const SIDE: u64 = 64;
const FLOAT: u64 = 1;
const INT64: u64 = 7;

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(field << 3 | 2), &varint(content.len() as u64), content].concat()
}

fn node(operator: &str, inputs: &[&str], output: &str, attribute: &[u8]) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|input| bytes(1, input)).collect();
    bytes(1, [inputs, bytes(2, output), bytes(4, operator), attribute.to_vec()].concat())
}

fn constant(name: &str, kind: u64, shape: &[u64], raw: Vec<u8>) -> Vec<u8> {
    let shape = shape.iter().flat_map(|side| number(1, *side)).collect();
    bytes(5, [shape, number(2, kind), bytes(8, name), bytes(9, raw)].concat())
}

fn floats(name: &str, shape: &[u64], values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    constant(name, FLOAT, shape, values.into_iter().flat_map(f32::to_le_bytes).collect())
}

fn port(field: u64, name: &str, kind: u64, shape: &[u64]) -> Vec<u8> {
    let shape: Vec<_> = shape.iter().flat_map(|side| bytes(1, number(1, *side))).collect();
    bytes(field, [bytes(1, name), bytes(2, bytes(1, [number(1, kind), bytes(2, shape)].concat()))].concat())
}

pub fn rf_detr() -> Vec<u8> {
    model("dets", "labels", [-4.0, -9.0], floats("mask", &[1], [1.0]))
}

/// A sigmoid would take both of its logits for objects.
pub fn detr() -> Vec<u8> {
    let to_float = bytes(5, [bytes(1, "to"), number(3, FLOAT), number(20, 2)].concat());
    let mask = [port(11, "pixel_mask", INT64, &[1, SIDE, SIDE]), node("Cast", &["pixel_mask"], "mask", &to_float)];
    model("pred_boxes", "logits", [6.0, 10.0], mask.concat())
}

pub fn of_another_format() -> Vec<u8> {
    model("boxes", "scores", [0.0; 2], floats("mask", &[1], [1.0]))
}

fn model(boxes: &str, logits: &str, without_red: [f32; 2], mask: Vec<u8>) -> Vec<u8> {
    let count = SIDE * SIDE;
    let middle = |place: u64| (place as f32 + 0.5) / SIDE as f32;
    let graph = [
        bytes(2, "red"),
        port(11, "input", FLOAT, &[1, 3, SIDE, SIDE]),
        mask,
        floats("red_less_green", &[1, 3, 1, 1], [1.0, -1.0, 0.0]),
        floats("margin", &[1], [-2.0]),
        constant("row", INT64, &[3], [1, 1, count].into_iter().flat_map(u64::to_le_bytes).collect()),
        floats("places", &[count, 4], (0..count).flat_map(|at| [middle(at % SIDE), middle(at / SIDE), 0.2, 0.2])),
        floats("ones", &[count, 1], (0..count).map(|_| 1.0)),
        floats("little", &[1], [0.001]),
        floats("gain", &[2], [0.1, 0.0]),
        floats("without_red", &[2], without_red),
        node("Conv", &["input", "red_less_green", "margin"], "excess", &[]),
        node("Relu", &["excess"], "red", &[]),
        node("Mul", &["red", "mask"], "masked", &[]),
        node("Reshape", &["masked", "row"], "weights", &[]),
        node("MatMul", &["weights", "places"], "sums", &[]),
        node("MatMul", &["weights", "ones"], "total", &[]),
        node("Add", &["total", "little"], "divisor", &[]),
        node("Div", &["sums", "divisor"], boxes, &[]),
        node("Mul", &["total", "gain"], "evidence", &[]),
        node("Add", &["evidence", "without_red"], logits, &[]),
        port(12, boxes, FLOAT, &[1, 1, 4]),
        port(12, logits, FLOAT, &[1, 1, 2]),
    ];
    [number(1, 8), bytes(7, graph.concat()), bytes(8, number(2, 17))].concat()
}
