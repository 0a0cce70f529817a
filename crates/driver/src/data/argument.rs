//! What one `--input` stands for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use surgec_analysis::Feed;
use surgec_ir::{Array, Module, Text};

use super::images::{ImageArgs, ImageReader};
use super::tensors::{self, extension};
use crate::cli::Pins;

/// Images that are no PNG or JPEG. Passing over one in silence would lose a sample.
const OTHER_IMAGES: [&str; 7] = ["bmp", "gif", "webp", "tif", "tiff", "heic", "avif"];

/// One sample, or a part of one.
pub(super) enum Item {
    Data(Feed),
    /// A file of a folder, or a folder of `input_K.pb` in it.
    File {
        path: PathBuf,
        inputs: Arc<Inputs>,
    },
    /// As many images as the input's batch takes.
    Images {
        paths: Vec<PathBuf>,
        reader: Arc<ImageReader>,
    },
}

/// The inputs that an argument may feed.
pub(super) struct Inputs {
    names: Vec<Text>,
    /// Whether the user has named the input, which then counts instead of the name in a file.
    is_named: bool,
}

impl Inputs {
    fn read(&self, path: &Path) -> Result<Feed> {
        let mut feed = tensors::read(path, "input", &self.names)?;
        ensure!(!feed.is_empty(), "it holds no tensor");
        if self.is_named {
            ensure!(feed.len() == 1, "the file must hold one tensor");
            feed[0].0 = self.names[0].clone();
        }
        Ok(feed)
    }
}

impl Item {
    pub(super) fn read(&self) -> Result<Feed> {
        match self {
            Self::Data(feed) => Ok(feed.clone()),
            Self::File { path, inputs } => inputs.read(path).with_context(|| path.display().to_string()),
            Self::Images { paths, reader } => reader.read(paths),
        }
    }

    pub(super) fn is_images(&self) -> bool {
        matches!(self, Self::Images { .. })
    }

    /// An input that one file of a folder lacks would silently be noise.
    pub(super) fn check_names(&self, data: &Feed, wanted: &[Text]) -> Result<()> {
        let missing = wanted.iter().find(|wanted| data.iter().all(|(name, _)| name != *wanted));
        match (self, missing) {
            (Self::File { path, .. }, Some(name)) => {
                bail!("{} lacks `{name}`, which other samples have", path.display())
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn items(argument: &str, images: &ImageArgs, sizes: &Pins, module: &Module) -> Result<Vec<Item>> {
    let (inputs, source) = match argument.split_once('=').filter(|_| !Path::new(argument).exists()) {
        Some((name, source)) => (Inputs { names: vec![name.trim().into()], is_named: true }, source.trim()),
        None => {
            let fed = module[module.main()].inputs().iter().filter(|input| input.default.is_none());
            (Inputs { names: fed.map(|input| module[input.value].name().clone()).collect(), is_named: false }, argument)
        }
    };
    if let Some(numbers) = numbers(source).filter(|_| inputs.is_named) {
        return Ok(vec![Item::Data(vec![(inputs.names[0].clone(), Array::vector(&numbers).into())])]);
    }
    let path = Path::new(source);
    ensure!(path.exists(), "there is no such file or folder");
    let of_images = |paths: Vec<PathBuf>| {
        let reader = Arc::new(ImageReader::new(images, sizes, module, &inputs.names)?);
        let batches = reader.batches(&paths).into_iter();
        Ok(batches.map(|paths| Item::Images { paths, reader: reader.clone() }).collect())
    };
    if is_image(path) {
        return of_images(vec![path.into()]);
    }
    if !path.is_dir() || is_test_data_set(path) {
        return Ok(vec![Item::Data(inputs.read(path)?)]);
    }
    let entries = entries(path)?;
    if let Some(other) = entries.iter().find(|entry| OTHER_IMAGES.contains(&extension(entry).as_str())) {
        bail!("{} cannot be read: only PNG and JPEG images can", other.display());
    }
    let pictures: Vec<PathBuf> = entries.iter().filter(|entry| is_image(entry)).cloned().collect();
    let arrays: Vec<PathBuf> = entries.into_iter().filter(|entry| is_sample(entry)).collect();
    match (pictures.is_empty(), arrays.is_empty()) {
        (false, true) => of_images(pictures),
        (true, false) => of_arrays(arrays, inputs),
        (false, false) => bail!("the folder has both images and arrays; give one kind"),
        (true, true) if inputs.names.is_empty() => Ok(vec![Item::Data(Feed::new())]),
        (true, true) => {
            bail!("the folder has no .npz, .npy, .png or .jpg file and no input_0.pb; folders in it are not searched")
        }
    }
}

fn numbers(text: &str) -> Option<Vec<f64>> {
    let number = |word: &str| match word.trim().to_lowercase().as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        word => word.parse().ok(),
    };
    text.split(',').map(number).collect()
}

/// Each file is a sample, unless the files are named after the inputs: then they are one together.
fn of_arrays(paths: Vec<PathBuf>, inputs: Inputs) -> Result<Vec<Item>> {
    let input_of = |path: &PathBuf| {
        let stem = path.file_stem()?.to_str().filter(|_| extension(path) == "npy")?;
        inputs.names.iter().find(|name| *name == stem).cloned()
    };
    if let Some(names) = paths.iter().map(input_of).collect::<Option<Vec<Text>>>() {
        let read = |(path, name): (&PathBuf, Text)| {
            tensors::read(path, "input", &[name]).with_context(|| path.display().to_string())
        };
        let feeds: Vec<Feed> = paths.iter().zip(names).map(read).collect::<Result<_>>()?;
        return Ok(vec![Item::Data(feeds.concat())]);
    }
    let inputs = Arc::new(inputs);
    Ok(paths.into_iter().map(|path| Item::File { path, inputs: inputs.clone() }).collect())
}

/// The entries of a folder by name, without hidden ones such as macOS's `._photo.jpg`.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_image(path: &Path) -> bool {
    matches!(extension(path).as_str(), "png" | "jpg" | "jpeg") && !path.is_dir()
}

fn is_test_data_set(path: &Path) -> bool {
    path.join("input_0.pb").exists()
}

fn is_sample(path: &Path) -> bool {
    matches!(extension(path).as_str(), "npz" | "npy") || is_test_data_set(path)
}
