//! What `--input` takes.

use image::{Rgb, RgbImage};

use crate::sandbox::Sandbox;

const DOUBLE: &str = "(float[1,2] x) => (float[1,2] y) { y = Add(x, x) }";

fn npy(shape: &str, values: &[f32]) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}\n");
    let elements = values.iter().flat_map(|value| value.to_le_bytes());
    b"\x93NUMPY\x01\x00"
        .iter()
        .copied()
        .chain((header.len() as u16).to_le_bytes())
        .chain(header.bytes())
        .chain(elements)
        .collect()
}

fn with_folder(graph: &str) -> Sandbox {
    let sandbox = Sandbox::with_model(graph);
    std::fs::create_dir(sandbox.path("data")).unwrap();
    sandbox
}

fn with_photos(input: &str) -> Sandbox {
    let sandbox = with_folder(&format!("({input} x) => ({input} y) {{ y = Identity(x) }}"));
    RgbImage::from_pixel(4, 2, Rgb([255, 102, 0])).save(sandbox.path("data/a.PNG")).unwrap();
    sandbox.write("data/._a.png", "what macOS leaves");
    sandbox.write("data/labels.txt", "a cat");
    sandbox
}

#[test]
fn each_file_of_a_folder_is_a_sample_in_order() {
    let sandbox = with_folder("(float[1,2] x, float k) => (float[1,2] y) { y = Mul(x, k) }");
    for index in 0..5 {
        sandbox.write(&format!("data/{index}.npy"), npy("1, 2", &[index as f32, 1.0]));
    }
    let printed = sandbox.ok("run m.onnxtxt --input x=data --input k=10");
    let outputs: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix("  y: float[1, 2] ")).collect();
    assert_eq!(outputs, ["[0.0, 10.0]", "[10.0, 10.0]", "[20.0, 10.0]", "[30.0, 10.0]", "[40.0, 10.0]"]);
    sandbox.write("data/5.npy", "no array");
    sandbox.fails("m.onnxtxt --verify --input x=data", 1, &["5.npy", "not a NumPy array"]);
}

#[test]
fn files_named_after_the_inputs_are_one_sample() {
    let sandbox = with_folder("(float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }");
    sandbox.write("data/a.npy", npy("1,", &[5.0]));
    sandbox.write("data/b.npy", npy("1,", &[3.0]));
    assert!(sandbox.ok("run m.onnxtxt --input data").contains("[2.0]"));
}

#[test]
fn the_first_axis_may_count_samples() {
    let sandbox = Sandbox::with_model(DOUBLE);
    for shape in ["3, 2", "3, 1, 2"] {
        sandbox.write("rows.npy", npy(shape, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]));
        let printed = sandbox.ok("run m.onnxtxt --input rows.npy");
        assert!(printed.matches("Ran on").count() == 3 && printed.contains("[10.0, 12.0]"), "{printed}");
    }
}

#[test]
fn every_row_counts_for_the_ranges_of_fp16() {
    let sandbox =
        Sandbox::with_model("(float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }");
    let mut rows = [1.0; 24];
    rows[23] = 1e5;
    sandbox.write("rows.npy", npy("12, 2", &rows));
    sandbox.ok("-p convert-precision m.onnxtxt --input rows.npy --report r.json");
    assert_eq!(sandbox.json("r.json")["precision"]["kept"][0]["reason"], "large-values");
}

#[test]
fn data_that_cannot_be_used_is_an_error() {
    let sandbox = with_folder(DOUBLE);
    sandbox.fails("m.onnxtxt --verify --input data", 1, &["--input data", "has no .npz"]);
    sandbox.fails("m.onnxtxt --verify --input nowhere", 1, &["no such file"]);
    sandbox.write("wide.npy", npy("2, 3", &[0.0; 6]));
    sandbox.fails("-p convert-precision m.onnxtxt --input wide.npy", 1, &["wide.npy", "was given float[2, 3]"]);
    sandbox.write("data/a.jpg", "no image");
    sandbox.fails("m.onnxtxt --verify --input data", 1, &["3 or 4 axes"]);
    sandbox.fails("m.onnxtxt --verify --image-mean 128", 2, &["--image"]);
    assert!(!sandbox.path("m.opt.onnx").exists());
}

#[test]
fn images_take_the_layout_and_size_of_the_input() {
    let first = with_photos("float[1,3,2,1]").ok("run m.onnxtxt --input data --image-layout nchw");
    assert!(first.contains("[1.0, 1.0, 0.4"), "{first}");
    let last = with_photos("uint8[N,H,W,3]");
    assert!(last.ok("run m.onnxtxt --input data").contains("x[1, 2, 4, 3]"));
    assert!(
        last.ok("run m.onnxtxt --input data --image-size 1x2 --image-channels BGR")
            .contains("[0, 102, 255, 0, 102, 255]")
    );
    assert!(with_photos("float[2,1,4,4]").ok("run m.onnxtxt --input data --image-fit crop").contains("x[2, 1, 4, 4]"));
}

#[test]
fn pixels_are_shifted_and_scaled_by_channel() {
    let sandbox = with_photos("float[1,3,H,W]");
    let printed = sandbox.ok("run m.onnxtxt --input data --image-size 1 --image-mean 5,2,1 --image-scale 1/2");
    assert!(printed.contains("[125.0, 50.0, -0.5]"), "{printed}");
    sandbox.fails("run m.onnxtxt --input data --image-mean 1,2", 1, &["2 numbers, for 3 channels"]);
    RgbImage::from_pixel(8, 8, Rgb([9, 9, 9])).save(sandbox.path("data/b.jpg")).unwrap();
    assert!(sandbox.ok("m.onnxtxt --verify --input data").contains("on 2 samples"));
    sandbox.write("data/c.jpg", "damaged");
    sandbox.fails("m.onnxtxt --verify --input data", 1, &["c.jpg"]);
}
