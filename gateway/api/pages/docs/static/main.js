// Swagger UI on this server's schema.
import { call, callJson, useKey } from "../shared/api.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

const schema = await callJson("openapi.json");
const parameters = Object.values(schema.paths).flatMap(Object.values).flatMap((route) => route.parameters ?? []);

// The schema needs no key, so it names no model. The examples get one once the server lists them.
function nameModel(list) {
  for (const each of parameters) {
    if (each.name === "model_id") each.example = list.default_model ?? list.data[0]?.id;
  }
  swagger.specActions.updateSpec(JSON.stringify(schema));
}

// On a server with only an admin key, only an admin route tells a wrong key from the right one.
async function checkKey(key) {
  useKey(() => key);
  const list = await callJson("v1/models");
  await call("admin/usage?limit=1").catch((error) => {
    if (error.status === 401) throw error;
  });
  return list;
}

// By itself, Swagger UI calls any key "Authorized".
const authorize = (original, { errActions }) => async (schemes) => {
  errActions.clear({ authId: "key" });
  try {
    nameModel(await checkKey(schemes.key?.value ?? ""));
    original(schemes);
  } catch ({ message }) {
    errActions.newAuthErr({ authId: "key", message });
  }
};

const swagger = SwaggerUIBundle({
  dom_id: "#swagger",
  spec: schema,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } } } })],
  tryItOutEnabled: true,
  defaultModelsExpandDepth: -1,
  validatorUrl: null,
});
// The first list can take seconds, so the page does not wait for it. It may also need a key.
callJson("v1/models").then(nameModel, () => {});
