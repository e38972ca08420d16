// Swagger UI on this server's schema.
import { callJson } from "../shared/api.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();

const schema = await callJson("openapi.json");
const parameters = Object.values(schema.paths).flatMap(Object.values).flatMap((route) => route.parameters ?? []);

// The schema needs no key, so it names no model. The examples get one once the server lists them.
async function nameModel(key) {
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const list = await callJson("v1/models", { headers }).catch(() => null);
  for (const each of list ? parameters : []) {
    if (each.name === "model_id") each.example = list.default_model ?? list.data[0].id;
  }
}

const authorize = (original, system) => (schemes) => {
  nameModel(schemes.key.value).then(() => system.specActions.updateSpec(JSON.stringify(schema)));
  return original(schemes);
};

await nameModel();
SwaggerUIBundle({
  dom_id: "#swagger",
  spec: schema,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } } } })],
  tryItOutEnabled: true,
  defaultModelsExpandDepth: -1,
  validatorUrl: null,
});
