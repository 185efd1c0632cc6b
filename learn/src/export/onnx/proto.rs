//! The messages of the ONNX format, with only the fields that a policy uses. The tags are those of `onnx.proto`.

use prost::{Enumeration, Message};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum ElementType {
    Float = 1,
    Int64 = 7,
    String = 8,
    Double = 11,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum AttributeType {
    Float = 1,
    Int = 2,
    Floats = 6,
    Ints = 7,
    Strings = 8,
}

#[derive(Clone, Message)]
pub(super) struct ModelProto {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(message, required, tag = "7")]
    pub graph: GraphProto,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSetProto>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<EntryProto>,
}

#[derive(Clone, Message)]
pub(super) struct OperatorSetProto {
    #[prost(string, required, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, Message)]
pub(super) struct EntryProto {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, Message)]
pub(super) struct GraphProto {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<NodeProto>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<TensorProto>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfoProto>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfoProto>,
}

#[derive(Clone, Message)]
pub(super) struct NodeProto {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<AttributeProto>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Clone, Message)]
pub(super) struct AttributeProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    pub strings: Vec<String>,
    #[prost(enumeration = "AttributeType", required, tag = "20")]
    pub kind: i32,
}

impl AttributeProto {
    fn empty(name: &str, kind: AttributeType) -> Self {
        Self {
            name: name.into(),
            kind: kind.into(),
            ..Self::default()
        }
    }

    pub fn of_float(name: &str, value: f32) -> Self {
        Self {
            float: Some(value),
            ..Self::empty(name, AttributeType::Float)
        }
    }

    pub fn of_int(name: &str, value: i64) -> Self {
        Self {
            int: Some(value),
            ..Self::empty(name, AttributeType::Int)
        }
    }

    pub fn of_floats(name: &str, floats: Vec<f32>) -> Self {
        Self {
            floats,
            ..Self::empty(name, AttributeType::Floats)
        }
    }

    pub fn of_ints(name: &str, ints: Vec<i64>) -> Self {
        Self {
            ints,
            ..Self::empty(name, AttributeType::Ints)
        }
    }

    pub fn of_strings(name: &str, strings: Vec<String>) -> Self {
        Self {
            strings,
            ..Self::empty(name, AttributeType::Strings)
        }
    }
}

#[derive(Clone, Message)]
pub(super) struct TensorProto {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(enumeration = "ElementType", required, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(string, repeated, tag = "6")]
    pub string_data: Vec<String>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
}

impl TensorProto {
    /// With no name and no values yet.
    pub fn shaped(element: ElementType, dims: &[usize]) -> Self {
        Self {
            dims: dims.iter().map(|&length| length as i64).collect(),
            data_type: element.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Message)]
pub(super) struct ValueInfoProto {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub kind: TypeProto,
}

impl ValueInfoProto {
    /// A length of `None` is the number of rows.
    pub fn new(name: &str, element: ElementType, lengths: &[Option<usize>]) -> Self {
        let dimension = |length: &Option<usize>| DimensionProto {
            dim_value: length.map(|length| length as i64),
            dim_param: length.is_none().then(|| "rows".into()),
        };
        let tensor_type = TensorTypeProto {
            elem_type: element.into(),
            shape: ShapeProto {
                dim: lengths.iter().map(dimension).collect(),
            },
        };
        Self {
            name: name.into(),
            kind: TypeProto { tensor_type },
        }
    }
}

#[derive(Clone, Message)]
pub(super) struct TypeProto {
    #[prost(message, required, tag = "1")]
    pub tensor_type: TensorTypeProto,
}

#[derive(Clone, Message)]
pub(super) struct TensorTypeProto {
    #[prost(enumeration = "ElementType", required, tag = "1")]
    pub elem_type: i32,
    #[prost(message, required, tag = "2")]
    pub shape: ShapeProto,
}

#[derive(Clone, Message)]
pub(super) struct ShapeProto {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<DimensionProto>,
}

#[derive(Clone, Message)]
pub(super) struct DimensionProto {
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub dim_param: Option<String>,
}
