use std::fmt;

macro_rules! elem_types {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal;)*) => {
        /// The type of a tensor's elements. Discriminants are ONNX's `DataType` codes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum ElemType { $(#[doc = concat!("`", $name, "`")] $variant = $code,)* }

        impl ElemType {
            /// Every type, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in ONNX's text syntax.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bits that one element takes in a file; 0 for strings.
            pub fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

elem_types! {
    F32 = 1, "float", 32;
    U8 = 2, "uint8", 8;
    I8 = 3, "int8", 8;
    U16 = 4, "uint16", 16;
    I16 = 5, "int16", 16;
    I32 = 6, "int32", 32;
    I64 = 7, "int64", 64;
    String = 8, "string", 0;
    Bool = 9, "bool", 8;
    F16 = 10, "float16", 16;
    F64 = 11, "double", 64;
    U32 = 12, "uint32", 32;
    U64 = 13, "uint64", 64;
    Complex64 = 14, "complex64", 64;
    Complex128 = 15, "complex128", 128;
    BF16 = 16, "bfloat16", 16;
    F8E4M3Fn = 17, "float8e4m3fn", 8;
    F8E4M3Fnuz = 18, "float8e4m3fnuz", 8;
    F8E5M2 = 19, "float8e5m2", 8;
    F8E5M2Fnuz = 20, "float8e5m2fnuz", 8;
    U4 = 21, "uint4", 4;
    I4 = 22, "int4", 4;
    F4E2M1 = 23, "float4e2m1", 4;
    F8E8M0 = 24, "float8e8m0", 8;
    U2 = 25, "uint2", 2;
    I2 = 26, "int2", 2;
    F6E2M3 = 27, "float6e2m3", 6;
    F6E3M2 = 28, "float6e3m2", 6;
}

impl ElemType {
    /// The type with this ONNX code.
    pub fn from_code(code: i64) -> Option<Self> {
        Self::ALL.get(usize::try_from(code).ok()?.checked_sub(1)?).copied()
    }

    /// The type with this name, in any letter case. `float32`, `f32`, `fp16`, `i64` and the like are understood too.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase();
        let name = match name.as_str() {
            "float32" | "fp32" => "float",
            "float64" | "fp64" => "double",
            "fp16" | "half" => "float16",
            other => other,
        };
        Self::ALL.iter().copied().find(|elem| elem.name() == name || format!("{elem:?}").eq_ignore_ascii_case(name))
    }

    /// ONNX's `DataType` code.
    pub fn code(self) -> i64 {
        self as i64
    }

    /// Whether this is a real floating-point type, of any width.
    pub fn is_float(self) -> bool {
        !self.is_int() && !matches!(self, Self::Bool | Self::String | Self::Complex64 | Self::Complex128)
    }

    /// Whether this is a signed or unsigned integer type. Booleans are not.
    pub fn is_int(self) -> bool {
        self.is_signed_int() || matches!(self, Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is a signed integer type.
    pub fn is_signed_int(self) -> bool {
        matches!(self, Self::I2 | Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The least and greatest value of an integer or boolean type.
    pub fn int_range(self) -> Option<(i128, i128)> {
        match self {
            Self::Bool => Some((0, 1)),
            _ if self.is_signed_int() => Some((-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1)),
            _ => self.is_int().then(|| (0, (1 << self.bits()) - 1)),
        }
    }

    /// Bytes that `count` elements take in a file.
    #[doc(hidden)]
    pub fn packed_bytes(self, count: usize) -> u64 {
        u64::try_from((count as u128 * self.bits() as u128).div_ceil(8)).unwrap_or(u64::MAX)
    }
}

impl fmt::Display for ElemType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
