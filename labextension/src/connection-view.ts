/** A widget that shows the current notebook's state, and follows it. */

import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { KernelConnection } from './kernel-connection';

type Drawn = React.JSX.Element | null;

export class ConnectionView extends ReactWidget {
  private connection: KernelConnection | null = null;

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly draw: (connection: KernelConnection, panel: NotebookPanel) => Drawn,
    private readonly otherwise: Drawn = null,
  ) {
    super();
    const redraw = () => this.isVisible && this.update();
    const follow = () => {
      this.connection?.changed.disconnect(redraw);
      this.connection = notebooks.currentWidget && KernelConnection.of(notebooks.currentWidget);
      this.connection?.changed.connect(redraw);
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
    return panel && this.connection ? this.draw(this.connection, panel) : this.otherwise;
  }
}
