// node read.js SNAPSHOT OUTPUT [NAME...]
// Writes what memlab finds for each name: the count and size of the objects, and the retained size and path of the last.
const { getFullHeapFromFile } = require("@memlab/heap-analysis");
const { writeFileSync } = require("node:fs");

function pathTo(node) {
  const edge = node.id === 1 ? null : node.pathEdge;
  return edge ? [...pathTo(edge.fromNode), edge.name_or_index] : [];
}

async function main(snapshot, output, ...traced) {
  const heap = await getFullHeapFromFile(snapshot);
  const types = new Map();
  heap.nodes.forEach((node) => {
    if (node.type !== "object") return;
    const path = traced.includes(node.name) ? pathTo(node) : null;
    const { count, bytes } = types.get(node.name) ?? { count: 0, bytes: 0 };
    types.set(node.name, { count: count + 1, bytes: bytes + node.self_size, retained: node.retainedSize, path });
  });
  writeFileSync(output, JSON.stringify(Object.fromEntries(types)));
}

main(...process.argv.slice(2));
