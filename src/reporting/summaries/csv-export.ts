import { randomBytes } from "node:crypto";
import type { Grouping } from "../../contracts/summaries";
import { getReserveId } from "../../domain/spend/calls";
import {
  buildCacheWriteCells,
  buildTotalsCells,
  BYTE_ORDER_MARK,
  CACHE_WRITE_COLUMNS,
  formatCsv,
  formatNameCell,
  TOTALS_COLUMNS,
} from "./csv-format";
import {
  createGroupTable,
  dropGroupTable,
  type ExportedCall,
  getCallExportBounds,
  listCallPage,
  listGroupPage,
  RateCardCache,
} from "./export-repository";
import { readFlowGoals } from "./flow-goal-repository";
import { createLocalTimeFormatter, listPeriods } from "./periods";
import { buildPricingCells, PRICING_COLUMNS } from "./pricing-columns";
import type { ReportQuery } from "./query";
import type { ReportConnection } from "./report-connection";
import type { IdRange } from "./rollup-repository";
import type { SpendGroup } from "./summary-repository";

export interface ExportQuery extends ReportQuery {
  isForExcel?: boolean;
}

const PAGE_SIZE = 2000;

const formatHeader = ({ isForExcel }: ExportQuery, columns: unknown[]): string =>
  (isForExcel ? BYTE_ORDER_MARK : "") + formatCsv([columns]);

/** No transaction spans two pages, since it would prevent checkpoints and vacuuming for as long as a slow client takes. */
function* splitIntoPages({ firstId, lastId }: IdRange): Generator<IdRange> {
  for (let id = firstId; id <= lastId; id += PAGE_SIZE)
    yield { firstId: id, lastId: Math.min(id + PAGE_SIZE - 1, lastId) };
}

/** Yields the header, then pages with one line for each period and pair of names. */
export async function* generateGroupsCsv(connection: ReportConnection, query: ExportQuery): AsyncGenerator<string> {
  const { by, thenBy } = query;
  const tableName = `export_${randomBytes(8).toString("hex")}`;
  const { periods, groupIds } = await connection.readSnapshot(async (database) => {
    const ranges = await listPeriods(database, query);
    return { periods: ranges, groupIds: await createGroupTable(database, tableName, { ...query, ranges }) };
  });
  const hasGoals = by === "flow" || thenBy === "flow";
  const buildNameCells = (grouping?: Grouping, name?: string): unknown[] =>
    grouping ? [name === undefined ? grouping : formatNameCell(name, grouping, query.isForExcel)] : [];
  const buildCells = (group: SpendGroup, goalsByFlowId: Map<string, string>): unknown[] => [
    periods[group.rangeIndex]!.label,
    ...buildNameCells(by, group.name),
    group.calls,
    ...buildTotalsCells(group),
    ...buildCacheWriteCells(group),
    ...buildNameCells(thenBy, group.thenName),
    ...(hasGoals ? [goalsByFlowId.get(by === "flow" ? group.name : group.thenName)] : []),
  ];

  try {
    const lastColumns = [...CACHE_WRITE_COLUMNS, ...buildNameCells(thenBy), ...(hasGoals ? ["goal"] : [])];
    yield formatHeader(query, ["period", ...buildNameCells(by), "calls", ...TOTALS_COLUMNS, ...lastColumns]);
    for (const pageIds of splitIntoPages(groupIds)) {
      yield await connection.readSnapshot(async (database) => {
        const groups = await listGroupPage(database, tableName, pageIds);
        const goalsByFlowId = await readFlowGoals(database, query, groups);
        return formatCsv(groups.map((group) => buildCells(group, goalsByFlowId)));
      });
    }
  } finally {
    if (!connection.hasFailed) await connection.readSnapshot((database) => dropGroupTable(database, tableName));
  }
}

/** Yields the header, then pages with one line for each booked call. */
export async function* generateCallsCsv(connection: ReportConnection, query: ExportQuery): AsyncGenerator<string> {
  const { idRanges, lastBookingId } = await connection.readSnapshot((database) => getCallExportBounds(database, query));
  const formatLocalTime = createLocalTimeFormatter(query.timeZone);
  const rateCards = new RateCardCache();
  const buildCells = (call: ExportedCall): unknown[] => {
    const { admittedAt, agent, door, modelId, keyRef, flowId, state } = call;
    return [
      formatLocalTime(admittedAt),
      getReserveId(call),
      agent,
      door,
      modelId,
      keyRef,
      flowId,
      state,
      ...buildTotalsCells(call),
      call.cacheWriteTokens,
      call.tags,
      ...buildPricingCells(call, rateCards.find(call)),
    ];
  };

  const callColumns = ["time", "reserve_id", "agent", "door", "model", "key", "flow", "state"];
  yield formatHeader(query, [...callColumns, ...TOTALS_COLUMNS, "cache_write_tokens", "tags", ...PRICING_COLUMNS]);
  for (const idRange of idRanges) {
    for (const callIds of splitIntoPages(idRange)) {
      yield await connection.readSnapshot(async (database) => {
        const calls = await listCallPage(database, query, callIds, lastBookingId);
        await rateCards.load(database, calls);
        return formatCsv(calls.map(buildCells));
      });
    }
  }
}
