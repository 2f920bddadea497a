/** A widget that shows the current notebook's state, and follows it. */

import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { Link } from './link';

type Drawn = React.JSX.Element | null;

export class LinkView extends ReactWidget {
  private link: Link | null = null;

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly draw: (link: Link, panel: NotebookPanel) => Drawn,
    private readonly otherwise: Drawn = null,
  ) {
    super();
    const redraw = () => this.isVisible && this.update();
    const follow = () => {
      this.link?.changed.disconnect(redraw);
      this.link = notebooks.currentWidget && Link.of(notebooks.currentWidget);
      this.link?.changed.connect(redraw);
      redraw();
    };
    notebooks.currentChanged.connect(follow);
    follow();
  }

  protected override onAfterShow(): void {
    this.update();
  }

  protected render(): Drawn {
    const panel = this.notebooks.currentWidget;
    return panel && this.link ? this.draw(this.link, panel) : this.otherwise;
  }
}
