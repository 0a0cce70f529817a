use std::fs;

use surgec_backend_onnx::{StagedFolder, Staging, save, save_tensor, save_without_weights};
use surgec_frontend_onnx::{load, load_tensor};
use surgec_ir::{ElemType, Tensor, TensorError};

use crate::support::*;

#[test]
fn weights_stay_in_the_file_which_may_be_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    save(&weighted(1.5), &path).unwrap();
    let model = load(&path).unwrap();
    assert!(tensor(&model, "w").file_range().is_some());
    save(&model, &path).unwrap();
    assert_eq!(weight_in(&path), [1.5; 1024]);
    assert_eq!(listing(folder.path()), ["model.onnx"]);
}

#[test]
fn a_weight_longer_than_the_copy_buffer_is_copied_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (path, values) = (folder.path().join("long.pb"), (0..100_001).collect::<Vec<i64>>());
    save_tensor("w", &Tensor::vector(&values), &path).unwrap();
    save_tensor("w", &load_tensor(&path).unwrap().1, &path).unwrap();
    assert_eq!(load_tensor(&path).unwrap().1.to_vec::<i64>().unwrap(), values);
}

#[test]
fn the_extension_chooses_text_in_any_letter_case() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.OnnxTxt");
    save(&weighted(1.5), &path).unwrap();
    assert!(fs::read_to_string(&path).unwrap().starts_with(HEADER));
    assert_eq!(weight_in(&path), [1.5; 1024]);
}

#[test]
fn a_fault_while_writing_leaves_the_earlier_output() {
    for has_data_file in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut model) = (folder.path().join("model.onnx"), weighted(1.5));
        model.info_mut().external_data = has_data_file;
        save(&model, &path).unwrap();
        let before = listing(folder.path());
        let failing =
            Tensor::deferred(ElemType::F32, &[1 << 20], vec![], |_| Err(TensorError::Invalid("fault".into())));
        let failing = model.add_constant("z", failing.unwrap());
        model.add_output(model.main(), "z", failing).unwrap();
        assert_says(save(&model, &path).unwrap_err(), ": fault");
        assert_eq!((weight_in(&path), listing(folder.path())), (vec![1.5; 1024], before));
    }
}

#[test]
fn a_missing_folder_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_says(save(&weighted(1.0), &folder.path().join("gone/model.onnx")).unwrap_err(), "there is no folder");
}

#[cfg(unix)]
#[test]
fn new_files_and_folders_get_ordinary_permissions_and_replaced_files_keep_theirs() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let mode = |name| fs::metadata(at(name)).unwrap().permissions().mode() & 0o777;
    fs::write(at("plain"), "").unwrap();
    fs::create_dir(at("plain folder")).unwrap();
    save(&weighted(1.0), &at("model.onnx")).unwrap();
    StagedFolder::new(&at("parts")).unwrap().commit(|_| false).unwrap();
    assert_eq!((mode("model.onnx"), mode("parts")), (mode("plain"), mode("plain folder")));
    fs::set_permissions(at("model.onnx"), fs::Permissions::from_mode(0o600)).unwrap();
    save(&weighted(1.0), &at("model.onnx")).unwrap();
    assert_eq!(mode("model.onnx"), 0o600);
}

#[test]
fn staged_files_appear_only_with_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    let stage = || {
        let mut staging = Staging::default();
        staging.model(&with_external_data(weighted(1.0)), &folder.path().join("a.onnx")).unwrap();
        staging.file(&folder.path().join("report.json"), b"{}").unwrap();
        staging
    };
    drop(stage());
    assert!(listing(folder.path()).is_empty());
    stage().commit().unwrap();
    assert_eq!(listing(folder.path()), ["a.onnx", "a.onnx.data", "report.json"]);
}

#[test]
fn a_folder_replaces_stale_files_and_spares_others() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("parts");
    let stage = |parts: usize| {
        let mut folder = StagedFolder::new(&path).unwrap();
        (0..parts).for_each(|part| folder.model(&weighted(parts as f32), &format!("part{part}.onnx")).unwrap());
        folder.file("list.json", b"{}").unwrap();
        folder
    };
    let is_stale = |name: &str| name.starts_with("part");
    stage(3).commit(is_stale).unwrap();
    drop(stage(1));
    stage(2).commit(is_stale).unwrap();
    assert_eq!(listing(&path), ["list.json", "part0.onnx", "part1.onnx"]);
    fs::write(path.join("notes.txt"), "mine").unwrap();
    stage(1).commit(is_stale).unwrap();
    assert_eq!(listing(&path), ["list.json", "notes.txt", "part0.onnx"]);
    assert_eq!(weight_in(&path.join("part0.onnx")), [1.0; 1024]);
    assert_eq!(listing(root.path()), ["parts"]);
}

#[test]
fn a_tensor_file_keeps_name_and_elements() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input_0.pb");
    save_tensor("x", &Tensor::vector(&[1i64, -2]), &path).unwrap();
    let (name, tensor) = load_tensor(&path).unwrap();
    assert_eq!((name, tensor.to_vec::<i64>().unwrap()), ("x".into(), vec![1, -2]));
}

#[test]
fn a_model_without_weights_is_small_and_cannot_be_compiled() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shapes.onnx");
    save_without_weights(&weighted(1.0), &path).unwrap();
    assert!(fs::metadata(&path).unwrap().len() < 200);
    assert_says(load(&path).unwrap_err(), "float[1024] needs 1024 values, but has 0");
}

#[test]
fn a_weight_in_a_file_is_uniform_only_if_all_of_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (path, length) = (folder.path().join("w.pb"), (1 << 17) + 3);
    for elem in [ElemType::F32, ElemType::I4] {
        for zeros in [20, 1 << 16, length - 1, length] {
            let values: Vec<i64> = (0..length).map(|at| i64::from(at >= zeros)).collect();
            save_tensor("w", &Tensor::vector(&values).cast(elem).unwrap(), &path).unwrap();
            assert_eq!(load_tensor(&path).unwrap().1.uniform().is_some(), zeros == length, "{elem} {zeros}");
        }
    }
}
