// The parts of Millrace that json-lines.js measures. The package does not export the second.
export { fileSource } from "../../src/connectors/file-source/index.ts";
export { Shapes } from "../../src/formats/json/shapes.ts";
