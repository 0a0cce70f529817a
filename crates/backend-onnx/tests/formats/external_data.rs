use std::fs;
use std::path::Path;

use surgec_backend_onnx::save;
use surgec_frontend_onnx::{LoadError, load};
use surgec_ir::Module;

use crate::support::*;

/// Loads a model in `folder` whose weight of one float has these entries.
fn load_with(folder: &Path, entries: &str) -> Result<Module, LoadError> {
    let path = folder.join("model.onnxtxt");
    fs::write(&path, format!("{HEADER} g () => (w) <float[1] w = [{entries}]> {{}}")).unwrap();
    load(&path)
}

#[test]
fn it_stays_external_also_when_the_input_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("模型 1.onnx");
    save(&with_external_data(weighted(1.5)), &path).unwrap();
    let (loaded, first) = (load(&path).unwrap(), fs::read(&path).unwrap());
    save(&loaded, &path).unwrap();
    assert_eq!(listing(folder.path()), ["模型 1.onnx", "模型 1.onnx.data"]);
    assert_eq!(fs::read(&path).unwrap(), first);
    assert_eq!(weight_in(&path), [1.5; 1024]);
    save(&with_external_data(weighted(2.5)), &path).unwrap();
    assert_eq!(listing(folder.path()), ["模型 1.onnx", "模型 1.onnx.data"]);
    assert_eq!(weight_in(&path), [2.5; 1024]);
    assert_eq!(tensor(&loaded, "w").to_vec::<f32>().unwrap(), [1.5; 1024]);
}

#[test]
fn the_data_of_a_renamed_input_is_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (path, renamed) = (folder.path().join("model.onnx"), folder.path().join("original.onnx"));
    save(&with_external_data(weighted(1.5)), &path).unwrap();
    fs::rename(&path, &renamed).unwrap();
    save(&changed(&renamed, 2.5), &path).unwrap();
    assert_eq!((weight_in(&renamed), weight_in(&path)), (vec![1.5; 1024], vec![2.5; 1024]));
    assert_says(
        save(&load(&renamed).unwrap(), &folder.path().join("model.onnx.data")).unwrap_err(),
        "holds the weights",
    );
}

/// The model at `path`, with another weight.
fn changed(path: &Path, fill: f32) -> Module {
    let mut module = load(path).unwrap();
    let new = module.add_constant("w", surgec_ir::Tensor::vector(&[fill; 1024]));
    module.replace_uses(value(&module, "w"), new).unwrap();
    module
}

#[test]
fn a_backup_keeps_its_weights_however_often_the_model_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (path, backup) = (folder.path().join("m.onnx"), folder.path().join("backup.onnx"));
    save(&with_external_data(weighted(1.5)), &path).unwrap();
    fs::copy(&path, &backup).unwrap();
    for fill in [2.5, 3.5] {
        save(&changed(&path, fill), &path).unwrap();
        assert_eq!((weight_in(&backup), weight_in(&path)), (vec![1.5; 1024], vec![fill; 1024]));
    }
    assert_eq!(listing(folder.path()), ["backup.onnx", "m.onnx", "m.onnx.1.data", "m.onnx.2.data", "m.onnx.data"]);
}

#[test]
fn a_copy_of_an_earlier_output_keeps_its_weights() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("out.onnx"), folder.path().join("good.onnx"));
    save(&with_external_data(weighted(1.5)), &path).unwrap();
    fs::copy(&path, &copy).unwrap();
    for fill in [2.5, 3.5] {
        save(&with_external_data(weighted(fill)), &path).unwrap();
        assert_eq!((weight_in(&copy), weight_in(&path)), (vec![1.5; 1024], vec![fill; 1024]));
    }
    assert_eq!(listing(folder.path()), ["good.onnx", "out.onnx", "out.onnx.1.data", "out.onnx.data"]);
}

#[test]
fn an_edited_copy_of_an_earlier_output_keeps_its_weights() {
    let folder = tempfile::tempdir().unwrap();
    let (path, edited) = (folder.path().join("out.onnx"), folder.path().join("edited.onnx"));
    save(&with_external_data(weighted(1.5)), &path).unwrap();
    // A later `model_version` field overrides any earlier one.
    fs::write(&edited, [fs::read(&path).unwrap(), vec![5 << 3, 7]].concat()).unwrap();
    save(&with_external_data(weighted(2.5)), &path).unwrap();
    assert_eq!((weight_in(&edited), weight_in(&path)), (vec![1.5; 1024], vec![2.5; 1024]));
}

#[test]
fn missing_short_and_outside_data_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside.bin"));
    fs::create_dir_all(folder.join("sub")).unwrap();
    fs::write(folder.join("sub/w.bin"), [0, 0, 0, 0, 0, 0, 0x80, 0x3f]).unwrap();
    fs::write(&outside, [0; 4]).unwrap();
    let good = load_with(&folder, r#""location": "./sub/../sub/w.bin", "offset": "4""#).unwrap();
    assert_eq!(tensor(&good, "w").to_vec::<f32>().unwrap(), [1.0]);
    for (entries, message) in [
        (r#""location": "gone.bin""#, "the tensor `w`: external data `gone.bin`: "),
        (r#""location": "sub/w.bin", "offset": "6""#, "it has 8 bytes, but the tensor ends at 10"),
        (r#""location": "sub/w.bin", "offset": "18446744073709551615""#, "too short"),
        (r#""location": "sub/w.bin", "offset": "-1""#, "is not a number"),
        (r#""location": "sub/w.bin", "length": "8""#, "needs 4 bytes, but has 8"),
        (r#""location": "sub""#, "not a regular file"),
        (r#""offset": "0""#, "has no location"),
        (r#""location": "sub/../../outside.bin""#, "outside the model's folder"),
        (&format!("\"location\": {outside:?}"), "outside the model's folder"),
    ] {
        assert_says(load_with(&folder, entries).unwrap_err(), message);
    }
}

#[cfg(unix)]
#[test]
fn links_may_lead_to_a_hugging_face_cache_but_not_elsewhere() {
    use std::os::unix::fs::symlink;

    let root = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (root.path().join("blobs"), root.path().join("snapshots/main"));
    [&blobs, &snapshot].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    save(&with_external_data(weighted(1.5)), &snapshot.join("model.onnx")).unwrap();
    for (name, hash) in [("model.onnx", "aa"), ("model.onnx.data", "bb")] {
        fs::rename(snapshot.join(name), blobs.join(hash)).unwrap();
        symlink(format!("../../blobs/{hash}"), snapshot.join(name)).unwrap();
    }
    assert_eq!(weight_in(&snapshot.join("model.onnx")), [1.5; 1024]);

    fs::write(root.path().join("private"), [0; 4]).unwrap();
    symlink("../../private", snapshot.join("link")).unwrap();
    assert_says(load_with(&snapshot, r#""location": "link""#).unwrap_err(), "a link that leads outside");
}

#[test]
fn thousands_of_files_are_read_and_a_changed_one_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, output) = (folder.path().join("many.onnxtxt"), folder.path().join("one.onnx"));
    let weights = (0..2000).map(|index| {
        fs::write(folder.path().join(index.to_string()), [index as u8; 2048]).unwrap();
        format!("uint8[2048] w{index} = [\"location\": \"{index}\"]")
    });
    fs::write(&path, format!("{HEADER} g () => () <{}> {{}}", weights.collect::<Vec<_>>().join(","))).unwrap();
    let model = load(&path).unwrap();
    save(&model, &output).unwrap();
    assert_eq!(tensor(&load(&output).unwrap(), "w1999").load().unwrap().as_bytes(), [1999_u32 as u8; 2048]);
    fs::write(folder.path().join("1999"), [0; 4096]).unwrap();
    assert_says(save(&model, &output).unwrap_err(), "has changed since the model was read");
}
