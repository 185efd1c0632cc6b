//! Building an ONNX graph, one operator after another.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::proto::{AttributeProto, ElementType, GraphProto, NodeProto, TensorProto, ValueInfoProto};
use crate::data::text::fold;
use crate::phrase::quote;
use crate::{Invalid, refuse};

pub(super) const ML_DOMAIN: &str = "ai.onnx.ml";
pub(super) const ACTION: &str = "action";
pub(super) const SCORES: &str = "scores";

/// Starts the name of each tensor inside the graph.
const INNER_PREFIX: &str = "policyjob/";

/// A tensor's name.
pub(super) type Tensor = String;

#[derive(Clone)]
struct ColumnInput {
    name: String,
    element: ElementType,
}

/// It takes `&self`, so that calls can be nested as the formulas are.
#[derive(Clone, Default)]
pub(super) struct OnnxGraph {
    proto: RefCell<GraphProto>,
    /// By their folded names.
    columns: RefCell<BTreeMap<String, Vec<ColumnInput>>>,
}

impl OnnxGraph {
    fn find_column(&self, name: &str) -> Option<ColumnInput> {
        let columns = self.columns.borrow();
        let alike = columns.get(&fold(name))?;
        alike.iter().find(|input| input.name == name).or(alike.first()).cloned()
    }

    /// The type of a column's input, if it has one.
    pub fn column_type(&self, name: &str) -> Option<ElementType> {
        Some(self.find_column(name)?.element)
    }

    /// Adds an input with a value for each row.
    pub fn add_input(&self, name: &str, element: ElementType) -> Result<Tensor, Invalid> {
        if [ACTION, SCORES].contains(&name) || name.starts_with(INNER_PREFIX) {
            refuse!(
                "column {} has a name that the ONNX model needs for itself; train with it under another",
                quote(name)
            );
        }
        let input = ValueInfoProto::new(name, element, &[None, Some(1)]);
        self.proto.borrow_mut().input.push(input);
        let mut columns = self.columns.borrow_mut();
        let name = String::from(name);
        columns.entry(fold(&name)).or_default().push(ColumnInput {
            name: name.clone(),
            element,
        });
        Ok(name)
    }

    /// A column's input, which is added if it is new.
    pub fn column(&self, name: &str, element: ElementType) -> Result<Tensor, Invalid> {
        match self.find_column(name) {
            Some(input) if input.element == element => Ok(input.name),
            Some(_) => refuse!("column {} is read both as text and as a number", quote(name)),
            None => self.add_input(name, element),
        }
    }

    /// An input of one number, which the caller may leave out.
    pub fn optional_input(&self, name: &str, default: f32) -> Tensor {
        let mut proto = self.proto.borrow_mut();
        let input = ValueInfoProto::new(name, ElementType::Float, &[Some(1)]);
        proto.input.push(input);
        proto.initializer.push(TensorProto {
            name: name.into(),
            float_data: vec![default],
            ..TensorProto::shaped(ElementType::Float, &[1])
        });
        name.into()
    }

    fn next_name(&self) -> Tensor {
        let proto = self.proto.borrow();
        format!("{INNER_PREFIX}{}", proto.node.len() + proto.initializer.len())
    }

    pub fn constant(&self, mut tensor: TensorProto) -> Tensor {
        let name = self.next_name();
        tensor.name.clone_from(&name);
        self.proto.borrow_mut().initializer.push(tensor);
        name
    }

    pub fn double(&self, value: f64) -> Tensor {
        self.constant(TensorProto {
            double_data: vec![value],
            ..TensorProto::shaped(ElementType::Double, &[1])
        })
    }

    pub fn node(&self, domain: &str, operator: &str, inputs: &[&str], attribute: Vec<AttributeProto>) -> Tensor {
        let output = self.next_name();
        self.proto.borrow_mut().node.push(NodeProto {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![output.clone()],
            op_type: operator.into(),
            attribute,
            domain: domain.into(),
        });
        output
    }

    /// A standard operator with no attributes.
    pub fn apply(&self, operator: &str, inputs: &[&str]) -> Tensor {
        self.node("", operator, inputs, Vec::new())
    }

    pub fn cast(&self, tensor: &str, to: ElementType) -> Tensor {
        self.node("", "Cast", &[tensor], vec![AttributeProto::of_int("to", to as i64)])
    }

    pub fn clamp(&self, doubles: &str, low: f64, high: f64) -> Tensor {
        let raised = self.apply("Max", &[doubles, &self.double(low)]);
        self.apply("Min", &[&raised, &self.double(high)])
    }

    /// Columns, side by side.
    pub fn concat(&self, columns: &[Tensor]) -> Tensor {
        let inputs: Vec<&str> = columns.iter().map(String::as_str).collect();
        self.node("", "Concat", &inputs, vec![AttributeProto::of_int("axis", 1)])
    }

    /// One column of a matrix: as `[rows, 1]` if the `dims` of its index are `[1]`, and as `[rows]` if it has none.
    pub fn column_at(&self, matrix: &str, index: usize, dims: &[usize]) -> Tensor {
        let index = self.constant(TensorProto {
            int64_data: vec![index as i64],
            ..TensorProto::shaped(ElementType::Int64, dims)
        });
        self.node("", "Gather", &[matrix, &index], vec![AttributeProto::of_int("axis", 1)])
    }

    /// For each text its value among `pairs`, or else 0, as floats.
    pub fn encode<'a>(&self, texts: &str, pairs: impl IntoIterator<Item = (&'a str, f32)>) -> Tensor {
        // Of two pairs with one text, the later stands.
        let pairs: BTreeMap<&str, f32> = pairs.into_iter().collect();
        let attributes = vec![
            AttributeProto::of_strings("keys_strings", pairs.keys().map(|&text| text.into()).collect()),
            AttributeProto::of_floats("values_floats", pairs.into_values().collect()),
            AttributeProto::of_float("default_float", 0.0),
        ];
        self.node(ML_DOMAIN, "LabelEncoder", &[texts], attributes)
    }

    pub fn add_output(&self, tensor: &str, output: ValueInfoProto) {
        let mut proto = self.proto.borrow_mut();
        proto.node.push(NodeProto {
            input: vec![tensor.into()],
            output: vec![output.name.clone()],
            op_type: "Identity".into(),
            ..NodeProto::default()
        });
        proto.output.push(output);
    }

    pub fn finish(self, name: &str) -> GraphProto {
        GraphProto {
            name: name.into(),
            ..self.proto.into_inner()
        }
    }
}
