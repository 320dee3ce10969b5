// Preloaded into a worker to inject a bug: it ignores the totals and freezes that other workers commit.
const { Table } = require("../../../dist/src/db/table");

const { applyToMemory } = Table.prototype;
Table.prototype.applyToMemory = function (row, isDeleted, rollbackCallbacks) {
  const isExternal = rollbackCallbacks === undefined;
  if (!isExternal || !["totals", "freezes"].includes(this.name))
    applyToMemory.call(this, row, isDeleted, rollbackCallbacks);
};
