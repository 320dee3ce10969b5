import fs from "node:fs";
import path from "node:path";
import { PROJECT_ROOT } from "../support/processes";

/** `file` is a configuration file, or a framework's program. `filePath` is relative to `HOME`. */
export interface Recipe {
  shellScript: string;
  file?: string;
  filePath?: string;
}

const findFilePath = (text) => /~\/([\w./]+\.(?:toml|json))/.exec(text)?.[1];

const RECIPE_PAGES = ["docs/guides/coding-agent.md", "docs/guides/programs.md"];

/** Reads the code blocks under the heading `client` in `RECIPE_PAGES`, with `url` and `token` filled in. */
export function readDocumentedRecipe(client, { url, token }): Recipe {
  const section = RECIPE_PAGES.map((page) => fs.readFileSync(path.join(PROJECT_ROOT, page), "utf8"))
    .join("\n")
    .split(/^#+ /m)
    .find((text) => text.startsWith(`${client}\n`))
    .replaceAll("http://127.0.0.1:4042", url)
    .replaceAll('"TOKEN"', `"${token}"`);
  const findCodeBlock = (language) => new RegExp(`^\`\`\`(?:${language})\n([^]*?)\n\`\`\``, "m").exec(section)?.[1];
  return {
    shellScript: findCodeBlock("sh") ?? "",
    file: findCodeBlock("toml|json|js"),
    filePath: findFilePath(section),
  };
}

/** Reads the block of `client` in the output of `purser agents add`. */
export function readPrintedRecipe(client, output): Recipe {
  const block = output.split("\n\n").find((text) => text.startsWith(`# ${client}\n`));
  return {
    shellScript: block.match(/^export .*/gm).join("\n"),
    file: block.match(/(?<=^# {3}).*/gm)?.join("\n"),
    filePath: findFilePath(block),
  };
}
