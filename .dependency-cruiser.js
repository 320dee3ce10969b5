// The dependency rules of docs/architecture.md. `npm run lint` enforces them.

const DOMAINS = ["alerts", "pricing", "spend", "auth", "plans", "flows", "initiatives"];

/** A layer imports only from itself and from the layers before it. */
const LAYERS = [
  ...["lib", "contracts", "config", "db"],
  ...DOMAINS.map((domain) => `domain/${domain}`),
  ...["providers", "reporting", "operations"],
].map((layer) => `src/${layer}`);

const ADAPTERS = ["src/proxy", "src/http", "src/cli", "src/client", "src/dashboard", "jobs", "bot"];
const ALLOWED_ADAPTER_IMPORTS = { "src/cli": ["src/client"], "src/dashboard": ["src/client"] };
const ENTRY_POINTS = "^src/(cli/)?main\\.ts$";

const matchDirectories = (directories) => `^(${directories.join("|")})/`;

const layerRules = LAYERS.map((layer, index) => ({
  name: "layer-order",
  from: { path: matchDirectories([layer]) },
  to: { path: matchDirectories([...LAYERS.slice(index + 1), ...ADAPTERS]) },
}));

const adapterRules = ADAPTERS.map((adapter) => ({
  name: "independent-adapters",
  from: { path: matchDirectories([adapter]) },
  to: {
    path: matchDirectories(ADAPTERS),
    pathNot: matchDirectories([adapter, ...(ALLOWED_ADAPTER_IMPORTS[adapter] ?? [])]),
  },
}));

const rules = [
  ...layerRules,
  ...adapterRules,
  { name: "no-file-cycles", from: {}, to: { circular: true } },
  {
    name: "runtime-only-from-entry-points",
    from: { pathNot: [ENTRY_POINTS, "^src/runtime/"] },
    to: { path: "^src/runtime/" },
  },
  {
    name: "admission-cannot-reach-reporting",
    comment: "An observed price or a report must never influence admission.",
    from: { path: matchDirectories(["src/proxy", "src/domain/spend"]) },
    to: { path: "^src/reporting/", reachable: true },
  },
  {
    name: "client-imports-only-types",
    comment: "Programs that use the client must not load the worker's code.",
    from: { path: "^src/client/" },
    to: { path: "^(src|jobs|bot)/", pathNot: "^src/client/", dependencyTypesNot: ["type-only"] },
  },
  {
    name: "dashboard-uses-only-the-api",
    comment: "The dashboard runs in a browser, and has no logic that the API lacks.",
    from: { path: "^src/dashboard/" },
    to: { path: "^src/", pathNot: matchDirectories(["src/lib", "src/contracts", "src/client", "src/dashboard"]) },
  },
  {
    name: "sqlite-driver-only-in-db",
    from: { pathNot: ["^src/db/", "-repository\\.ts$"] },
    to: { path: "node_modules/better-sqlite3/" },
  },
];

module.exports = {
  forbidden: rules.map((rule) => ({ severity: "error", ...rule })),
  options: { doNotFollow: { path: "node_modules" }, tsPreCompilationDeps: true },
};
