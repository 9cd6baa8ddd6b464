// Uses the extension as a user would, in a browser. `tests/real/editors.rs` sets the scene: a
// branch with one bug that the agent fixes, and one that it cannot.
//
// Arguments: Chromium's program, the editor's URL, and where to save a screenshot.

import process from "node:process";
import { chromium } from "playwright-core";

const [executablePath, url, screenshot] = process.argv.slice(2);
const onlyLoopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
const browser = await chromium.launch({ executablePath, args: [onlyLoopback] });
const page = await browser.newPage({ viewport: { width: 1280, height: 760 } });
// It only turns a hang into a failure.
page.setDefaultTimeout(180_000);

/**
 * @param {string} selector
 * @param {string} hasText
 */
const find = (selector, hasText) => page.locator(selector, { hasText }).first();

/** @param {string} title */
async function runCommand(title) {
  await find(".statusbar-item", "rlctl").click();
  await page.locator(".quick-input-box input").fill(`>${title}`);
  await find(".quick-input-list-entry", title).click();
}

try {
  await page.goto(url);
  await runCommand("rlctl: Start a Fix Loop");
  await find(".notification-toast", "Why:").waitFor();
  await find(".statusbar-item", "1 to fix").waitFor();
  await page.locator('[id="status.problems"]').click();
  await find(".markers-panel .monaco-list-row", "BUG alpha (high, fix not applied)").waitFor();
  await find(".markers-panel .monaco-list-row", "BUG beta (high, unresolved)").waitFor();

  await runCommand("rlctl: Show a Fix");
  await find(".quick-input-list-entry", "BUG alpha").click();
  await find(".tab", "Fix of F1: app.txt").waitFor();
  await find(".monaco-diff-editor .view-line", "ok alpha").waitFor();
  await page.screenshot({ path: screenshot });

  await runCommand("rlctl: Dismiss a Finding");
  await find(".quick-input-list-entry", "BUG beta").click();
  await find(".quick-input-message", "Why dismiss F2?").waitFor();
  await page.locator(".quick-input-box input").fill("on purpose");
  await page.keyboard.press("Enter");
  await find(".markers-panel .monaco-list-row", "BUG beta").waitFor({ state: "hidden" });

  await runCommand("rlctl: Apply the Fixes");
  await find(".markers-panel .monaco-list-row", "BUG alpha").waitFor({ state: "hidden" });
} catch (error) {
  await page.screenshot({ path: screenshot });
  throw error;
} finally {
  await browser.close();
}
