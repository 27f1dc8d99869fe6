/** Registry of views, in tab order. */
import { compareView } from "./Compare";
import { convergenceView } from "./Convergence";
import { effectsView } from "./Effects";
import { interactionsView } from "./Interactions";
import { outputsView } from "./Outputs";
import { positionView } from "./Position";
import { rankingView } from "./Ranking";
import { screeningView } from "./Screening";
import { tableView } from "./Table";
import { trustView } from "./Trust";
import { uncertaintyView } from "./Uncertainty";
import type { View } from "./view";

export const VIEWS: View[] = [
  rankingView,
  positionView,
  effectsView,
  interactionsView,
  compareView,
  screeningView,
  outputsView,
  uncertaintyView,
  convergenceView,
  trustView,
  tableView,
];
