from engine.devices import boards
from tests.app.driving import banners, close, pick, press, results, settle
from tests.boards import HOST, ends, free_port


def test_a_board_is_picked_lost_reconnected_and_remembered(start, board):
    window = start("shapes")
    session, before = window.session, results(window)
    pick(window.toolbar.device, HOST)
    settle(window)
    assert session.profiles.current.profile.host == HOST and results(window) == before
    assert f"on {HOST}" in window.toolbar.device.currentText()
    agents = board.agents()
    board.link.cut()
    session.run_again()
    settle(window)
    assert "link to board has dropped" in str(banners(window)) and ends(agents)
    assert session.profiles.current and results(window) == before
    session.notices.posted["run"].offers["Reconnect"]()
    settle(window)
    assert not banners(window) and results(window) == before
    agents = board.agents()
    close(window)
    assert ends(agents)
    assert start("shapes", device=None).session.active.loaded.device.host == HOST


def test_a_board_out_of_reach_changes_nothing_and_can_be_forgotten(start, board):
    board.configure(Port=free_port())
    window = start("shapes")
    variant, page = window.session.active.loaded, window.panels["Boards"]
    pick(window.toolbar.device, "Add a board")
    page.host.setText(HOST)
    press(page, "Connect")
    settle(window)
    assert "refused the connection" in str(banners(window))
    assert window.session.active.loaded is variant and window.toolbar.device.value == variant.device
    press(page, "Forget")
    assert boards() == {}
