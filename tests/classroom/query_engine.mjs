#!/usr/bin/env node
// Serves Prisma's WebAssembly query engine to LiteLLM, in place of the native engine, which no package registry holds.
// Prisma's Python client speaks GraphQL over HTTP, and this build takes only JSON, so each query is translated.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const require = createRequire(`${process.env.PRISMA_BINARY_CACHE_DIR}/`);
if (process.argv.includes("--version")) {
  console.log("query-engine", require("@prisma/engines-version").enginesVersion);
  process.exit();
}
const { parse, valueFromASTUntyped } = require("graphql");
const datamodel = readFileSync(process.env.PRISMA_DML_PATH, "utf8");

/** The type of each field, by model. */
const models = {};
for (const [, model, body] of datamodel.matchAll(/^model (\w+) *\{(.*?)^\s*\}/gms)) {
  models[model] = Object.fromEntries([...body.matchAll(/^\s*(\w+)\s+(\w+)/gm)].map((found) => found.slice(1)));
}

function mapValues(value, change) {
  if (Array.isArray(value)) return value.map((item) => change(item));
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, change(item, key)]));
}

/** GraphQL gives a Json column as a string, which the JSON protocol wants tagged. */
function tagged(value, type) {
  if (type === "Json" && typeof value === "string") return { $type: "Json", value };
  return mapValues(value, (item, key) => (key === "path" ? item : tagged(item, models[type]?.[key] ?? type)));
}

function untagged(value) {
  return value?.$type ? value.value : mapValues(value, untagged);
}

function selected(field, model) {
  const given = field.arguments.map(({ name, value }) => [name.value, tagged(valueFromASTUntyped(value), model)]);
  const wanted = (field.selectionSet?.selections ?? []).map((inner) => [
    inner.name.value,
    inner.selectionSet ? selected(inner, models[model]?.[inner.name.value] ?? model) : true,
  ]);
  return { arguments: Object.fromEntries(given), selection: Object.fromEntries(wanted) };
}

function translated({ query }) {
  const [field] = parse(query).definitions[0].selectionSet.selections;
  const [, action, modelName] = field.name.value.match(/^(.+?)(LiteLLM_\w+)?$/);
  return { action, modelName, query: selected(field, modelName) };
}

async function answer(engine, asked, transaction) {
  const reply = JSON.parse(await engine.query(JSON.stringify(translated(asked)), "{}", transaction));
  return reply.data ? { data: { result: untagged(Object.values(reply.data)[0]) } } : reply;
}

/** This build refuses a batch, so its queries run one by one in a transaction. */
async function answerAll(engine, batch, transaction) {
  if (!transaction) {
    const { id } = JSON.parse(await engine.startTransaction('{"max_wait": 5000, "timeout": 60000}', "{}"));
    const reply = await answerAll(engine, batch, id);
    await engine[reply.errors ? "rollbackTransaction" : "commitTransaction"](id, "{}");
    return reply;
  }
  const batchResult = [];
  for (const asked of batch) {
    const reply = await answer(engine, asked, transaction);
    if (reply.errors) return reply;
    batchResult.push(reply);
  }
  return { batchResult };
}

async function connected() {
  const { Pool } = require("pg");
  const { PrismaPg } = require("@prisma/adapter-pg");
  const { bindAdapter } = require("@prisma/driver-adapter-utils");
  const runtime = require("@prisma/client/runtime/query_engine_bg.postgresql.js");
  const code = readFileSync(`${process.env.PRISMA_BINARY_CACHE_DIR}/node_modules/@prisma/client/runtime/query_engine_bg.postgresql.wasm`);
  const { instance } = await WebAssembly.instantiate(code, { "./query_engine_bg.js": runtime });
  runtime.__wbg_set_wasm(instance.exports);
  const adapter = bindAdapter(new PrismaPg(new Pool({ connectionString: process.env.DATABASE_URL })));
  const options = { datamodel, env: process.env, logLevel: "error", logQueries: false, configDir: "." };
  const engine = new runtime.QueryEngine(options, console.error, adapter);
  await engine.connect("{}");
  return engine;
}

async function served(engine, request) {
  if (request.method === "GET") return { status: "ok" };
  const body = await text(request);
  const [, id, verb] = request.url.match(/^\/transaction\/(?:(.+)\/)?(start|commit|rollback)$/) ?? [];
  if (verb) return JSON.parse(await engine[`${verb}Transaction`](id ?? body, "{}"));
  const asked = JSON.parse(body);
  const transaction = request.headers["x-transaction-id"];
  return asked.batch ? answerAll(engine, asked.batch, transaction) : answer(engine, asked, transaction);
}

const engine = await connected();
createServer(async (request, response) => {
  const reply = await served(engine, request).catch((error) => ({ errors: [{ error: String(error), user_facing_error: {} }] }));
  if (reply.errors) console.error("The query engine failed:", JSON.stringify(reply.errors));
  response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
}).listen(Number(process.argv[process.argv.indexOf("-p") + 1]), "127.0.0.1");
