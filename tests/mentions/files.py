"""Writing documents as other programs would."""

import docx
import fpdf
import openpyxl


def write_pdf(path, pages, *, password=None):
    """Write pages of paragraphs, with a running head and page numbers. ``None`` is a scanned page."""
    from PIL import Image

    pdf = fpdf.FPDF()
    pdf.set_margin(30)
    pdf.set_auto_page_break(False)
    if password is not None:
        pdf.set_encryption(owner_password="owner", user_password=password)
    for number, paragraphs in enumerate(pages, start=1):
        pdf.add_page()
        pdf.set_font("Times", size=11)
        if paragraphs is None:
            pdf.image(Image.new("L", (21, 29)), 0, 0, pdf.w, pdf.h)
        elif number > 1:
            pdf.text(30, 15, "Journal of Places")
        for paragraph in paragraphs or ():
            pdf.multi_cell(0, 5, paragraph, new_x="LMARGIN")
            pdf.ln(4)
        pdf.text(100, 285, str(number))
    pdf.output(path)
    return path


def write_word(path, paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        runs = document.add_paragraph()
        runs.add_run(paragraph[:3]).bold = True  # Word cuts words into runs
        runs.add_run(paragraph[3:])
    document.save(path)
    return path


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path
