use crate::graphsurgeon::*;
use crate::support::{kinds, parse, reloaded, run, tests};

const AFFINE: &str = "(float[2] x0, float[2] x1) => (float[2] y) <float a = {2}, float b = {1}> {
    scaled = Mul(a, x1) affine = Add(scaled, b) y = Add(x0, affine) }";

tests! {
    fn e01_create() {
        let model = e01_create::build()?;
        assert!(model.to_text()?.contains("float[1,3,1,1] y"));
        assert_eq!(run(&model, &[1, 3, 5, 5], &[2.0; 75])?, [10.0; 3]);
    }

    fn e02_initializer() {
        assert_eq!(run(&e02_initializer::build()?, &[1, 3, 8, 8], &[1.0; 192])?, [27.0; 180]);
    }

    fn e03_isolate() {
        let mut model = parse(AFFINE)?;
        e03_isolate::edit(&mut model)?;
        assert_eq!((kinds(&model).as_str(), model.inputs().len()), ("Mul Add", 1));
        assert_eq!(run(&model, &[2], &[1.0, -3.0])?, [3.0, -5.0]);
    }

    fn e04_modify() {
        let mut model = parse(AFFINE)?;
        e04_modify::edit(&mut model)?;
        assert_eq!(kinds(&model), "Mul LeakyRelu Identity");
        assert_eq!(run(&model, &[2], &[1.0, -0.5])?, [2.0, -0.02]);
    }

    fn e05_fold() {
        let mut model = parse("(float[2] x) => (float[2] y) <float one = {1}> {
            two = Add(one, one) three = Add(two, one) t = Add(x, three) y = Add(t, one) }")?;
        e05_fold::edit(&mut model)?;
        assert_eq!(kinds(&model), "Add");
        assert_eq!(run(&model, &[2], &[0.0, 1.0])?, [4.0, 5.0]);
    }

    fn e06_remove() {
        let mut model = parse("(float[2] x) => (float[2] y) { a = Neg(x) b = FakeNode(a) y = Relu(b) }")?;
        e06_remove::edit(&mut model)?;
        assert_eq!(run(&model, &[2], &[1.0, -2.0])?, [0.0, 2.0]);
    }

    fn e07_layers() {
        assert_eq!(run(&e07_layers::build()?, &[1, 2], &[1.0, 1.0])?, [3.5, 0.5]);
    }

    fn e08_replace() {
        let mut model = parse("(float[3] x) => (float[3] y) <float zero = {0}, float six = {6}> {
            a = Min(x, six) b = Max(zero, a) c = Min(b, six) d = Max(c, zero) y = Neg(d) }")?;
        e08_replace::edit(&mut model)?;
        assert_eq!(kinds(&model), "Clip Clip Neg");
        assert_eq!(run(&model, &[3], &[-1.0, 2.0, 9.0])?, [0.0, -2.0, -6.0]);
    }

    fn e09_shapes() {
        let model = e09_shapes::build()?;
        assert!(model.to_text()?.contains("H*W"), "{}", model.to_text()?);
        assert_eq!(run(&model, &[1, 1, 2, 2], &[1.0, 2.0, 3.0, 4.0])?, [1.0, 2.0, 3.0, 4.0]);
    }

    fn e10_dynamic_batch() {
        let mut model = parse("(float[1,2,2] x) => (float[1,1] y) <int64[2] flat = {1, 4}, float[4,1] w = {1, 1, 1, 1}> {
            rows = Reshape(x, flat) y = MatMul(rows, w) }")?;
        e10_dynamic_batch::edit(&mut model)?;
        assert!(model.to_text()?.contains("float[N,1] y"));
        assert_eq!(run(&model, &[3, 2, 2], &[1.0; 12])?, [4.0; 3]);
    }

    fn e11_function() {
        let mut model = e11_function::build()?;
        assert_eq!(kinds(&reloaded(&model)?), "blocks::SelfAttention blocks::SelfAttention");
        assert_eq!(run(&model, &[1, 2, 4], &[1.0; 8])?, [4.0; 8]);
        model.run_pipeline("inline-functions")?;
        assert_eq!(model.nodes_of("Softmax").len(), 2);
    }

    fn e12_narrow_floats() {
        let model = e12_narrow_floats::build()?;
        assert!(model.to_text()?.contains("float8e4m3fn[2]"));
        assert_eq!(run(&model, &[2], &[1.0, 1.0])?, [1.0, 3.09375 * 3.0]);
    }
}
