import { INITIAL_SCHEMA } from "./001-initial";
import { AGENT_ISOLATION_MIGRATION } from "./002-agent-isolation";
import { AGENT_TOKENS_MIGRATION } from "./002-agent-tokens";
import { CHANGE_FEED_MIGRATION } from "./002-change-feed";
import { DASHBOARD_MIGRATION } from "./002-dashboard";
import { DATABASE_ID_MIGRATION } from "./002-database-id";
import { FLOW_STEPS_MIGRATION } from "./002-flow-steps";
import { INSIGHTS_MIGRATION } from "./002-insights";
import { LINE_ITEMS_MIGRATION } from "./002-line-items";
import { PRICE_FRESHNESS_MIGRATION } from "./002-price-freshness";
import { RELEASE_0_2_MIGRATION } from "./002-release-0-2";
import { REVIEW_DETAILS_MIGRATION } from "./002-review-details";
import { SHARED_FLOWS_MIGRATION } from "./002-shared-flows";
import { TAG_ROLLUPS_MIGRATION } from "./002-tag-rollups";
import { TAGS_MIGRATION } from "./002-tags";
import { WORKERS_MIGRATION } from "./002-workers";
import { POSTGRES_FORMAT_2_SCHEMA } from "./postgres-002";

// prettier-ignore
const FORMAT_2_PARTS = [
  RELEASE_0_2_MIGRATION,
  PRICE_FRESHNESS_MIGRATION,
  LINE_ITEMS_MIGRATION,
  TAG_ROLLUPS_MIGRATION,
  WORKERS_MIGRATION,
  TAGS_MIGRATION,
  DATABASE_ID_MIGRATION,
  AGENT_ISOLATION_MIGRATION,
  AGENT_TOKENS_MIGRATION,
  INSIGHTS_MIGRATION,
  CHANGE_FEED_MIGRATION,
  DASHBOARD_MIGRATION,
  FLOW_STEPS_MIGRATION,
  REVIEW_DETAILS_MIGRATION,
  SHARED_FLOWS_MIGRATION,
];

/** Entry N migrates a database from format N to N + 1. A released entry never changes. */
export const MIGRATIONS: readonly string[] = [INITIAL_SCHEMA, FORMAT_2_PARTS.join("")];

export const FIRST_POSTGRES_FORMAT = 2;

/** The first entry creates `FIRST_POSTGRES_FORMAT` in an empty database, and each later one migrates to the next. */
export const POSTGRES_MIGRATIONS: readonly string[] = [POSTGRES_FORMAT_2_SCHEMA];
