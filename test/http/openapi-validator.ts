import Ajv from "ajv";
import addFormats from "ajv-formats";
import { expect } from "vitest";

/** Returns each operation of `document`, with its `method` and `path` template. */
export function listOperations(document) {
  return Object.entries(document.paths).flatMap(([path, operations]) =>
    Object.entries(operations).map(([method, operation]) => ({ ...operation, method: method.toUpperCase(), path })),
  );
}

/** OpenAPI 3.0 has boolean exclusive bounds, and Ajv supports only the numeric form of later JSON Schema drafts. */
function convertExclusiveMinimum(_key, schema) {
  if (schema?.exclusiveMinimum !== true) return schema;
  const { minimum, ...rest } = schema;
  return { ...rest, exclusiveMinimum: minimum };
}

export function compileSchema(schema) {
  const ajv = addFormats(new Ajv({ strictTypes: false, validateSchema: false }));
  return ajv.compile(JSON.parse(JSON.stringify(schema), convertExclusiveMinimum));
}

function expectValid(schema, value, label) {
  const validate = compileSchema(schema);
  validate(value);
  expect(validate.errors, `${label}: ${JSON.stringify(value)}`).toBeNull();
}

/** Sends requests, and asserts that each response and each accepted request body conforms to `document`. */
export function createOpenApiValidator(document) {
  // A literal path such as /flows/events has precedence over the template /flows/{id}.
  const operations = listOperations(document).sort((a, b) => a.path.includes("{") - b.path.includes("{"));
  const unexercisedResponses = new Set(
    operations.flatMap(({ method, path, responses }) =>
      Object.keys(responses).map((status) => `${method} ${path} ${status}`),
    ),
  );

  const findOperation = (method, url) =>
    operations.find(
      (operation) =>
        operation.method === method &&
        new RegExp(`^${operation.path.replace(/\{\w+\}/g, "[^/]+")}$`).test(url.split("?")[0]),
    );

  /** `route` is such as "GET /flows?limit=1". Returns the response body. */
  async function sendRequest(api, route, body?, expectedStatus = 200) {
    const [method, url] = route.split(" ");
    const { path, requestBody, responses } = findOperation(method, url);
    const response = await api.call(method, url, body);
    expect(response.status, `${route}: ${JSON.stringify(response.body)}`).toBe(expectedStatus);

    const responseKey = response.status in responses || response.status < 400 ? response.status : "default";
    const mediaType = response.headers["content-type"].split(";")[0];
    expect(Object.keys(responses[responseKey]?.content ?? {}), `${route} ${response.status}`).toEqual([mediaType]);
    expectValid(responses[responseKey].content[mediaType].schema, response.body, `response of ${route}`);
    if (body && response.status < 400)
      expectValid(requestBody.content["application/json"].schema, body, `request of ${route}`);

    unexercisedResponses.delete(`${method} ${path} ${responseKey}`);
    return response.body;
  }

  return { operations, sendRequest, unexercisedResponses };
}
