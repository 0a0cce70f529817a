//! The geometry of a sliding window, with `auto_pad`, `ceil_mode` and `output_shape` resolved.

use surgec_ir::Dim;

use crate::operator::{Call, OpError, OpResult};
use crate::ops::checks::{choice, missing};
use crate::require;

#[derive(Clone, Copy, PartialEq)]
enum AutoPad {
    Explicit,
    Valid,
    SameUpper,
    SameLower,
}

impl AutoPad {
    fn of(call: &Call) -> OpResult<Self> {
        let options = [
            ("NOTSET", Self::Explicit),
            ("VALID", Self::Valid),
            ("SAME_UPPER", Self::SameUpper),
            ("SAME_LOWER", Self::SameLower),
        ];
        choice(call, "auto_pad", &options)
    }

    fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }

    /// The pads before and after that add up to `total`.
    fn split(self, total: Dim) -> [Dim; 2] {
        let half = total.floor_div(2);
        if self == Self::SameUpper { [half, total - half] } else { [total - half, half] }
    }
}

/// How the window of a convolution or pool moves over the spatial axes. Each list has an entry for each such axis.
#[derive(Clone, Debug)]
pub struct Window {
    kernel: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    pads: Vec<[Dim; 2]>,
    input: Vec<Dim>,
    output: Vec<Dim>,
}

impl Call<'_> {
    /// The window of a Conv, ConvInteger, QLinearConv, DeformConv, ConvTranspose, MaxPool, AveragePool or LpPool.
    ///
    /// It needs the size of the kernel, from `kernel_shape` or the weights, but nothing of the data's shape.
    #[doc(hidden)]
    pub fn window(&self) -> OpResult<Window> {
        let weights = match self.kind() {
            "Conv" | "ConvInteger" | "DeformConv" | "ConvTranspose" | "QLinearConv" => Some(weights_input(self)),
            "MaxPool" | "AveragePool" | "LpPool" => None,
            other => return Err(OpError::Unsupported(format!("{other} has no window"))),
        };
        let kernel = kernel_of(self, weights)?;
        let input = spatial_dims(self, kernel.len())?;
        let window = Window::unplaced(self, kernel, input)?;
        if self.kind() == "ConvTranspose" { window.transposed(self) } else { window.sliding(self) }
    }
}

/// Whether `auto_pad` is `SAME_UPPER` or `SAME_LOWER`.
pub(super) fn is_same_padded(call: &Call) -> OpResult<bool> {
    AutoPad::of(call).map(AutoPad::is_same)
}

/// The input of a convolution that holds its weights.
pub(super) fn weights_input(call: &Call) -> usize {
    if call.kind() == "QLinearConv" { 3 } else { 1 }
}

/// The kernel's size, on which `kernel_shape` and the weights must agree.
pub(super) fn kernel_of(call: &Call, weights: Option<usize>) -> OpResult<Vec<i64>> {
    let shape = weights.and_then(|index| call.shape(index).ok());
    let actual = shape.as_ref().map(|shape| shape.get(2..).unwrap_or_default());
    match (call.ints("kernel_shape").filter(|kernel| !kernel.is_empty()), actual) {
        (Some(kernel), Some(actual)) => {
            let fits = kernel.len() == actual.len() && !actual.iter().zip(kernel).any(|(a, &b)| a.differs_from(b));
            require!(fits, "`kernel_shape` is {kernel:?}, but the weights have {actual:?}");
            Ok(kernel.to_vec())
        }
        (Some(kernel), None) => Ok(kernel.to_vec()),
        (None, Some(actual)) => actual.iter().map(|size| size.as_int().ok_or(OpError::Unknown)).collect(),
        (None, None) if weights.is_some() => Err(OpError::Unknown),
        (None, None) => Err(missing("kernel_shape")),
    }
}

/// The dims of input 0 after the batch and the channels.
pub(super) fn spatial_dims(call: &Call, axes: usize) -> OpResult<Vec<Dim>> {
    let Ok(shape) = call.shape(0) else { return Ok(vec![Dim::UNKNOWN; axes]) };
    require!(shape.len() == axes + 2, "a kernel of rank {axes} does not fit data of rank {}", shape.len());
    Ok(shape[2..].to_vec())
}

/// A list attribute of `len` entries, each of which is `least` by default and may not be less.
fn list(call: &Call, name: &str, len: usize, least: i64) -> OpResult<Vec<i64>> {
    let values = call.ints(name).filter(|values| !values.is_empty()).map_or_else(|| vec![least; len], <[i64]>::to_vec);
    require!(values.len() == len, "`{name}` has {} entries, not {len}", values.len());
    require!(values.iter().all(|&value| value >= least), "`{name}` is {values:?}, but none may be below {least}");
    Ok(values)
}

impl Window {
    /// The window as the attributes spell it, with no output yet.
    pub(super) fn unplaced(call: &Call, kernel: Vec<i64>, input: Vec<Dim>) -> OpResult<Self> {
        let axes = kernel.len();
        require!(axes > 0 && kernel.iter().all(|&size| size > 0), "its kernel cannot have the shape {kernel:?}");
        let pads = match AutoPad::of(call)? {
            AutoPad::Explicit => list(call, "pads", 2 * axes, 0)?,
            _ => vec![0; 2 * axes],
        };
        let pads = (0..axes).map(|axis| [pads[axis].into(), pads[axes + axis].into()]).collect();
        let (strides, dilations) = (list(call, "strides", axes, 1)?, list(call, "dilations", axes, 1)?);
        Ok(Self { kernel, strides, dilations, pads, input, output: Vec::new() })
    }

    /// Gives an output for each place of the window on the input.
    pub(super) fn sliding(mut self, call: &Call) -> OpResult<Self> {
        let auto_pad = AutoPad::of(call)?;
        let is_pool = call.kind().ends_with("Pool");
        for axis in 0..self.kernel.len() {
            let input = self.input[axis];
            let stride = self.strides[axis];
            let extent = self.extent(axis);
            let [before, after] = self.pads[axis];
            let room = input + before + after - extent;
            let may_overhang = !(extent - before - after).at_most(1);
            self.output.push(if auto_pad.is_same() {
                let output = input.ceil_div(stride);
                let total = (output - 1) * stride + extent - input;
                // If two or more elements are left over, some runtimes skip those at the start and others do not.
                let agreed = extent.at_least(stride - 1) || total.at_least(-1);
                self.pads[axis] = auto_pad.split(if agreed { total.max(0) } else { Dim::UNKNOWN });
                output
            } else if is_pool && call.flag("ceil_mode") && stride > 1 && room.at_most(-stride) {
                // ONNX's own inference finds a place for the window here, and runtimes find none.
                Dim::UNKNOWN
            } else if is_pool && call.flag("ceil_mode") {
                // The last window may hang over the end, but it must start before the padding there.
                (input + before + (after - extent + stride).min(0)).ceil_div(stride)
            } else if is_pool && stride > 1 && may_overhang && !room.at_most(stride.saturating_mul(-2)) {
                // The specification's formula rounds down. ONNX's own inference and runtimes round toward zero, so a
                // window that exceeds the input by less than a stride still has one place, and real models rely on that.
                let always_placed = (extent - before - after).at_most(stride);
                let least = if always_placed { Dim::ONE } else { (room + stride).max(0).min(1) };
                (room.floor_div(stride) + 1).max(least)
            } else {
                room.floor_div(stride) + 1
            });
        }
        Ok(self)
    }

    /// Gives the output on which the window has a place for each input.
    pub(super) fn transposed(mut self, call: &Call) -> OpResult<Self> {
        let auto_pad = AutoPad::of(call)?;
        let axes = self.kernel.len();
        let extra = list(call, "output_padding", axes, 0)?;
        let wanted = call.ints("output_shape").filter(|sizes| !sizes.is_empty());
        // Runtimes also take a shape that starts with the batch and the channels.
        let wanted = wanted.map(|sizes| if sizes.len() == axes + 2 { &sizes[2..] } else { sizes });
        require!(wanted.is_none_or(|sizes| sizes.len() == axes), "`output_shape` does not have {axes} entries");
        for axis in 0..axes {
            let overlap = self.extent(axis) + extra[axis] - self.strides[axis];
            let full = self.input[axis] * self.strides[axis] + overlap;
            self.output.push(match wanted {
                Some(sizes) => {
                    self.pads[axis] = auto_pad.split((full - sizes[axis]).max(0));
                    sizes[axis].into()
                }
                // The specification would pad by a negative amount here, which runtimes do not.
                None if auto_pad.is_same() && !overlap.at_least(0) => Dim::UNKNOWN,
                None if auto_pad.is_same() => {
                    self.pads[axis] = auto_pad.split(overlap);
                    full - overlap
                }
                None => full - self.pads[axis][0] - self.pads[axis][1],
            });
        }
        Ok(self)
    }

    /// The span of the dilated kernel.
    fn extent(&self, axis: usize) -> Dim {
        Dim::from(self.kernel[axis] - 1) * self.dilations[axis] + 1
    }

    /// The number of positions in the kernel.
    pub(super) fn taps(&self) -> Dim {
        self.kernel.iter().map(|&size| Dim::from(size)).product()
    }

    /// The kernel's size, without dilation.
    pub fn kernel(&self) -> &[i64] {
        &self.kernel
    }

    /// The strides.
    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    /// The dilations.
    pub fn dilations(&self) -> &[i64] {
        &self.dilations
    }

    /// The pads as the `pads` attribute spells them: those before each axis, then those after. `None` if they depend
    /// on a size that is not static, or if runtimes disagree on them. They cover neither a pool's overhang by
    /// `ceil_mode`, nor what an `output_shape` adds past the full result of a ConvTranspose.
    pub fn pads(&self) -> Option<Vec<i64>> {
        (0..2).flat_map(|side| self.pads.iter().map(move |pads| pads[side].as_int())).collect()
    }

    /// The spatial dims of the data.
    pub fn input(&self) -> &[Dim] {
        &self.input
    }

    /// The spatial dims of the result.
    pub fn output(&self) -> &[Dim] {
        &self.output
    }
}
