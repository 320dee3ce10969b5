import fs from "node:fs";
import path from "node:path";
import { PROJECT_ROOT } from "../support/processes";

const CODE_BLOCK_PATTERN = /^ *```(\w*)\n([^]*?)\n *```$/gm;

/** The Markdown files below `directory`, relative to the project's root. */
export const listPages = (directory) =>
  fs
    .readdirSync(path.join(PROJECT_ROOT, directory), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".md"))
    .map((file) => path.join(directory, file));

const readPage = (page) => fs.readFileSync(path.resolve(PROJECT_ROOT, page), "utf8");
const readProse = (page) => readPage(page).replace(CODE_BLOCK_PATTERN, "");

export const listCodeBlocks = (page) =>
  [...readPage(page).matchAll(CODE_BLOCK_PATTERN)].map(([, language, text]) => ({ language, text }));

/** The anchors that GitHub generates for the headings of `page`. */
function listAnchors(page) {
  const slugs = [...readProse(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/\]\(.*?\)|[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const duplicateCount = slugs.slice(0, index).filter((other) => other === slug).length;
    return duplicateCount === 0 ? slug : `${slug}-${duplicateCount}`;
  });
}

/** The relative links and images of `page` whose file or anchor does not exist. */
export function listBrokenLinks(page) {
  const prose = readProse(page).replace(/`[^`\n]*`/g, "");
  const targets = [...prose.matchAll(/(?:\]\(|\b(?:src|srcset|href)=")([^)"\s]+)/g)].map(([, target]) => target);
  return targets.filter((target) => {
    if (URL.canParse(target)) return false;
    const [relativePath, anchor] = target.split("#");
    const file = path.resolve(PROJECT_ROOT, relativePath ? path.dirname(page) : page, relativePath);
    return !fs.existsSync(file) || (anchor !== undefined && !listAnchors(file).includes(anchor));
  });
}
