// The workloads of the HTTP API, each as a wrk script and as a function of the client.
import { randomUUID } from "node:crypto";

const RESERVE_REQUEST = { door: "openai", modelId: "m", inputTokens: 1200, maxOutputTokens: 500 };
const STATE = { topic: "a short piece of work", attempt: 1 };
const DUE_AT = Date.now() + 86_400_000;

const SETTLE_EACH_RESERVE_LUA = `
local reserveIds = {}
function response(status, headers, body)
  if status == 201 then table.insert(reserveIds, body:match('"reserveId":"([^"]+)"')) end
end
function request()
  local id = table.remove(reserveIds)
  if not id then return wrk.format() end
  return wrk.format(nil, "/routing-spend/settle", nil, '{"reserveId":"' .. id .. '","inputTokens":900,"outputTokens":200}')
end`;

const ADVANCE_EACH_FLOW_LUA = `
local changes = {
  { "start", ',"currentStep":"work"' },
  { "wait", ',"waitJson":{"kind":"scheduled-tick","dueAt":${DUE_AT}}' },
  { "resume", ',"waitInstanceId":"%s"' },
  { "finish", "" },
}
local keyPrefix, flowCount, pendingRequests = io.open("/proc/sys/kernel/random/uuid"):read(8), 0, {}
function response(status, headers, body)
  local revision = tonumber(body:match('"revision":(%d+)'))
  local change = changes[revision]
  if not change then return end
  local path = "/flows/" .. body:match('"flowId":"([^"]+)"') .. "/" .. change[1]
  local fields = change[2]:format(body:match('"waitInstanceId":"([^"]+)"'))
  table.insert(pendingRequests, wrk.format(nil, path, nil, '{"expectedRevision":' .. revision .. fields .. '}'))
end
function request()
  if #pendingRequests > 0 then return table.remove(pendingRequests) end
  flowCount = flowCount + 1
  return wrk.format(nil, nil, nil, wrk.body:format(keyPrefix .. flowCount))
end`;

export const RESERVE_WORKLOAD = {
  unit: "pairs",
  path: "/routing-spend/reserve",
  body: RESERVE_REQUEST,
  requestsPerCall: 2,
  lua: SETTLE_EACH_RESERVE_LUA,
  async runWithClient({ spend }) {
    const { reserveId } = await spend.reserve(RESERVE_REQUEST);
    await spend.settle(reserveId, { inputTokens: 900, outputTokens: 200 });
  },
};

export const FLOW_WORKLOAD = {
  unit: "flows",
  path: "/flows",
  body: { ownerKey: "bench", idempotencyKey: "%s", goal: "Bench", stateJson: STATE },
  requestsPerCall: 5,
  lua: ADVANCE_EACH_FLOW_LUA,
  async runWithClient({ flows }) {
    let flow = await flows.create({ ...FLOW_WORKLOAD.body, idempotencyKey: randomUUID() });
    flow = await flows.start(flow, "work");
    flow = await flows.wait(flow, { kind: "scheduled-tick", dueAt: DUE_AT });
    await flows.finish(await flows.resume(flow));
  },
};

// The quotas are raised, not disabled, so that checking them is part of the measurement.
export const FLOW_RATE_LIMITS = { createPerSecPerController: 1e6, maxActivePerController: 1e6 };
