import assert from "node:assert/strict";
import { ALERT_SCHEMAS } from "../../src/contracts/alerts";

/** Throws unless `fields`, serialised as a webhook receives it, matches the schema of `kind` with no undeclared key. */
export function assertAlertMatchesSchema({ kind, fields }) {
  assert(Object.hasOwn(ALERT_SCHEMAS, kind), `ALERT_SCHEMAS has no schema for kind "${kind}"`);
  const json = JSON.stringify(fields);
  const result = ALERT_SCHEMAS[kind].safeParse(JSON.parse(json));
  assert(result.success, `Invalid fields in alert "${kind}": ${json}\n${result.error?.message}`);
  assert.deepEqual(result.data, JSON.parse(json), `Undeclared fields in alert "${kind}": ${json}`);
}
