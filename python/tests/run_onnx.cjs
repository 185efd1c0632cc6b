// Prints each row's action, by ONNX Runtime Web: run_onnx.cjs MODEL < INPUTS.json. NODE_PATH must lead to that package.
const fs = require("node:fs");
const ort = require("onnxruntime-web");

function tensor(values) {
  const shape = [values.length, 1];
  if (typeof values[0] === "string") {
    return new ort.Tensor("string", values, shape);
  }
  return new ort.Tensor("float32", new Float32Array(Uint32Array.from(values).buffer), shape);
}

async function main() {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(process.argv[2]));
  const columns = Object.entries(JSON.parse(fs.readFileSync(0, "utf8")));
  const { action } = await session.run(Object.fromEntries(columns.map(([name, values]) => [name, tensor(values)])));
  console.log(JSON.stringify(action.data));
}

main();
