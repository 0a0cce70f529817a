//! Data in files: what `--input` reads and `surgec run` writes.

mod argument;
mod images;
pub(crate) mod npy;
mod tensors;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use surgec_analysis::{Feed, Operators, Samples};
use surgec_ir::{Module, Text};

use self::argument::Item;
pub(crate) use self::images::ImageArgs;
pub(crate) use self::tensors::{read, write};
use crate::cli::{Pins, SampleArgs};
use crate::usage::usage;

/// The data for some of the inputs: one item for each sample, or a single one for them all.
struct Column {
    names: Vec<Text>,
    items: Vec<Item>,
    has_folder: bool,
}

/// The user's inputs and sizes. Data for the same inputs gives more samples, and data for other inputs joins them.
/// The files of a folder are read as they are needed.
pub(crate) fn samples(args: &SampleArgs, sizes: &Pins, module: &Module, operators: &Operators) -> Result<Samples> {
    with_calibration(args, &[], sizes, module, operators).map(|data| data.samples)
}

/// What a compilation runs the model on.
pub(crate) struct Data {
    pub(crate) samples: Samples,
    pub(crate) calibration: Option<Samples>,
}

/// Like [`samples`], with the data of `--calibrate`. That stands in for `--input` if there is none.
pub(crate) fn with_calibration(
    args: &SampleArgs,
    calibrate: &[String],
    sizes: &Pins,
    module: &Module,
    operators: &Operators,
) -> Result<Data> {
    let mut has_images = false;
    let mut read = |flag: &str, texts: &[String]| {
        let columns = columns(flag, texts, &args.images, sizes, module)?;
        has_images |= columns.iter().flat_map(|column| &column.items).any(Item::is_images);
        let mut samples = if columns.is_empty() { Samples::default() } else { stream(flag, columns)? };
        for (name, shape) in &sizes.input_shape {
            samples = samples.with_shape(name, shape);
        }
        for (name, size) in &sizes.dim {
            samples = samples.with_dim(name, *size);
        }
        samples.check(module, operators).with_context(|| format!("{flag} {}", texts.join(", ")))?;
        anyhow::Ok(samples.with_seed(args.seed))
    };
    let samples = read("--input", &args.input)?;
    let calibration = (!calibrate.is_empty()).then(|| read("--calibrate", calibrate)).transpose()?;
    if args.images != ImageArgs::default() && !has_images {
        let flag = if calibration.is_some() { "--calibrate" } else { "--input" };
        return Err(usage(format!("the --image options apply to a folder of images, and {flag} gives none")));
    }
    Ok(Data { samples: calibration.clone().filter(|_| args.input.is_empty()).unwrap_or(samples), calibration })
}

fn columns(flag: &str, texts: &[String], images: &ImageArgs, sizes: &Pins, module: &Module) -> Result<Vec<Column>> {
    let mut columns: Vec<Column> = Vec::new();
    for text in texts {
        let context = || format!("{flag} {text}");
        let items = argument::items(text, images, sizes, module).with_context(context)?;
        let first = items.first().context("it holds no sample").and_then(Item::read).with_context(context)?;
        let names: Vec<Text> = first.into_iter().map(|(name, _)| name).collect();
        let has_folder = items.len() > 1;
        match columns.iter_mut().find(|column| column.names.iter().any(|name| names.contains(name))) {
            Some(column) => {
                column.names.extend(names.into_iter().filter(|name| !column.names.contains(name)).collect::<Vec<_>>());
                column.items.extend(items);
                column.has_folder |= has_folder;
            }
            None => columns.push(Column { names, items, has_folder }),
        }
    }
    Ok(columns)
}

fn stream(flag: &str, columns: Vec<Column>) -> Result<Samples> {
    let count = columns.iter().map(|column| column.items.len()).max().unwrap_or(0);
    if let Some(short) = columns.iter().find(|column| (2..count).contains(&column.items.len())) {
        ensure!(
            columns.iter().all(|column| !column.has_folder),
            "{flag} gives {} samples of `{}`, but {count} of another input",
            short.items.len(),
            short.names[0]
        );
    }
    let columns = Arc::new(columns);
    Ok(Samples::streamed(move || {
        let columns = columns.clone();
        (0..count).map(move |index| sample(&columns, index))
    }))
}

fn sample(columns: &[Column], index: usize) -> Result<Feed> {
    let mut feed = Feed::new();
    for column in columns {
        let Some(item) = column.items.get(if column.items.len() == 1 { 0 } else { index }) else { continue };
        let data = item.read()?;
        item.check_names(&data, &column.names)?;
        feed.extend(data);
    }
    Ok(feed)
}
